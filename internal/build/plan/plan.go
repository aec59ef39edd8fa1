// Package plan says what a build is to do, and reads that from a Dockerfile. It runs nothing.
package plan

import (
	"fmt"

	"github.com/hob/hob/internal/copyset"
)

// The limits on the files that a build is sent.
const (
	MaxContextBytes = 2 << 30
	MaxContextFiles = 200_000
)

// ErrContextTooLarge is for a context beyond those limits.
var ErrContextTooLarge = Errorf(0, "a context has at most %d GiB and %d files; list what the build does not need in .dockerignore", MaxContextBytes>>30, MaxContextFiles)

// Plan is a build with every variable expanded.
type Plan struct {
	// Stages come after those that they need. The last is the result.
	Stages []*Stage
	// Warnings are about the build as a whole.
	Warnings []string
}

// Stage is a series of changes to one disk.
type Stage struct {
	Place  // of its FROM
	From   Origin
	Steps  []Step
	Config Config // after its last step
}

// Origin is a disk to start or copy from. The zero value is an empty one.
type Origin struct {
	Image string
	Stage *Stage
}

// Config is what an image says about the commands that run in it.
type Config struct {
	User, Workdir string
	Env           []string // NAME=value
	// A sprite keeps these, but does not run them.
	Entrypoint, Cmd []string
	// Shell runs the commands that are not in exec form. It is empty for /bin/sh -c.
	Shell []string
	// OnBuild is what a container image asks of the builds that start from it.
	OnBuild []string
}

// Place is an instruction as it was written.
type Place struct {
	Line int // 0 if there is no file
	Text string
}

// Step is one instruction. At most one of Run, Copy, Mkdir and Account is set; with none, it leaves the disk alone.
type Step struct {
	Place
	Run   *Run
	Copy  *Copy
	Mkdir *Mkdir
	// Account is a user to make, with a home and passwordless sudo, unless there is one of that name.
	Account string
	// Force runs it, and so all that follow it, even if it is cached.
	Force bool
	// Note says how an instruction means less to a sprite than to a container.
	Note string
	// Implied marks a step that nobody wrote, which is neither shown nor counted.
	Implied bool
}

// Run is a command.
type Run struct {
	User, Workdir string
	Argv, Env     []string
	Mounts        []Mount
	Offline       bool
}

// Mount is something that a command sees at Target, and that is gone after it.
type Mount struct {
	Target string
	// Content, whose Dest is ignored, is one file or folder. Without it, the mount is an empty folder.
	Content  *Copy
	ReadOnly bool
	// These are for an empty folder.
	Mode     int64
	UID, GID int
}

// Copy puts files on the disk.
type Copy struct {
	copyset.Request
	// From is nil for the build's context.
	From   *Origin
	Inline []InlineFile
	Owner  string // user[:group]
	// Extract unpacks those of the sources that are tar archives.
	Extract bool
	// Verbatim takes the context's one source by its very path, a link as a link, and leaves the owners and modes of the
	// folders that are there already.
	Verbatim bool
}

// InlineFile is a source that the instruction itself holds.
type InlineFile struct{ Name, Content string }

// Mkdir makes a folder and its parents, unless they exist.
type Mkdir struct{ Path, Owner string }

// Error is a fault in what the user asked for.
type Error struct {
	Line int // 0 if no one line is at fault
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Err.Error()
	}
	return fmt.Sprintf("line %d: %v", e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// Errorf makes an Error.
func Errorf(line int, format string, args ...any) error {
	return &Error{line, fmt.Errorf(format, args...)}
}
