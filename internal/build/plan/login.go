package plan

import (
	"slices"
	"strings"

	"github.com/hob/hob/internal/copyset"
)

const (
	// spriteCommands is in the PATH of hob's own images. For any other PATH, the agent writes spriteProfile.
	spriteCommands, spriteProfile = "/.sprite/bin", "/.sprite/profile"
	// pathProfile is read after hob.sh, in which base and dev set the PATH that they were made with.
	pathProfile = "/etc/profile.d/image-path.sh"
)

// keepPathAtLogin carries a new PATH into the login shells of an image that comes from one of hob's.
func (s *scope) keepPathAtLogin(place Place, old string) {
	path, _ := variables(s.Config.Env).Get("PATH")
	if path == old || !slices.Contains(strings.Split(old+":"+path, ":"), spriteCommands) {
		return
	}
	s.Steps = append(s.Steps, PathAtLogin(place, path))
}

// PathAtLogin returns a step that gives login shells a PATH, which /etc/profile would otherwise reset.
func PathAtLogin(place Place, path string) Step {
	text := "# The PATH that the Dockerfile set.\nexport PATH='" + strings.ReplaceAll(path, "'", `'\''`) + "'\n" +
		"[ ! -r " + spriteProfile + " ] || . " + spriteProfile + "\n"
	return Step{Place: place, Implied: true, Copy: &Copy{Request: copyset.Request{Dest: pathProfile}, Inline: []InlineFile{{"path", text}}}}
}
