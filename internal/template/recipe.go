package template

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/hob/hob/internal/build/plan"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/copyset"
	"github.com/hob/hob/internal/oci"
	"github.com/hob/hob/internal/sandbox"
)

const (
	maxSteps = 500
	// maxCommand is what Linux passes to a program, and maxLaunch what the record of each tag has room for.
	maxCommand = 128<<10 - 1
	maxLaunch  = 32 << 10
	maxPath    = 4095
)

// These run as `sh -c SCRIPT sh ARGS`, so that no text of the user's becomes part of one.
const (
	// runScript takes the command, and the folder or nothing for the user's home.
	runScript = `[ -n "$2" ] || cd 2>/dev/null; [ ! -x /bin/bash ] || exec /bin/bash -l -c "$1"; exec /bin/sh -l -c "$1"`
	// userScript makes an account that has no sudo.
	userScript = `id -u -- "$1" >/dev/null 2>&1 || if command -v useradd >/dev/null; then useradd -m -s /bin/bash -- "$1"; else adduser -D -- "$1"; fi`
	// lastScript lets the default user write where programs for E2B expect that it can.
	lastScript = `mkdir -p /code /usr/local "/home/$1" && chmod -R a+rwX /code /usr/local && chown -hR "$1:$(id -g "$1")" "/home/$1"`
)

// Recipe is what a build is to do.
type Recipe struct {
	// FromTemplate, if set, finds the image to start from. Otherwise that is FromImage, which is pulled if need be.
	FromTemplate func(context.Context) (catalog.Image, error)
	FromImage    string
	Login        *oci.Credentials

	Steps        []Step
	Force        bool // ignore the cache
	Start, Ready string
}

// Step is an instruction, with the arguments that E2B gives each Type.
type Step struct {
	Type      string
	Args      []string
	FilesHash string // names the upload that a COPY reads
	Force     bool
}

func (s Step) is(kinds ...string) bool { return slices.Contains(kinds, strings.ToUpper(s.Type)) }

func (s Step) text() string {
	return fmt.Sprintf("%.200s", strings.Join(strings.Fields(strings.ToUpper(s.Type)+" "+strings.Join(s.Args, " ")), " "))
}

func (s Step) arg(i int) string {
	if i < len(s.Args) {
		return s.Args[i]
	}
	return ""
}

// planner is a recipe as far as it has been read. A plan's line is a step's number, and 0 for the base.
type planner struct {
	plan.Stage
	spent int // bytes that variables have expanded to
}

func (r Recipe) plan(from catalog.Image) (*plan.Plan, error) {
	last := plan.Place{Line: len(r.Steps) + 1}
	if len(r.Steps) > maxSteps {
		return nil, plan.Errorf(maxSteps+1, "a template has at most %d steps", maxSteps)
	} else if commands := r.Start + r.Ready; len(commands) > maxLaunch || strings.Contains(commands, "\x00") {
		return nil, plan.Errorf(last.Line, "the start and ready commands have at most %d KiB and no NUL; copy a script in", maxLaunch>>10)
	}
	p := &planner{Stage: plan.Stage{Place: plan.Place{Text: "FROM " + from.Name}, From: plan.Origin{Image: from.Name}}}
	p.Config = plan.Config{User: sandbox.DefaultUser, Entrypoint: from.Entrypoint, Cmd: from.Cmd}
	if from.Template != nil && r.FromTemplate != nil {
		p.Config.Workdir = from.Template.Workdir
	}
	p.Steps = []plan.Step{{Account: sandbox.DefaultUser, Implied: true}}
	p.inherit(from.Env)
	for i, given := range r.Steps {
		step, before := plan.Step{Place: plan.Place{Line: i + 1, Text: given.text()}, Force: given.Force}, p.variable("PATH")
		if err := p.read(given, &step); err != nil {
			return nil, &plan.Error{Line: step.Line, Err: err}
		}
		if p.Steps = append(p.Steps, step); p.variable("PATH") != before {
			p.Steps = append(p.Steps, plan.PathAtLogin(step.Place, p.variable("PATH")))
		}
	}
	p.Steps = append(p.Steps, plan.Step{Place: last, Run: asRoot(lastScript, sandbox.DefaultUser), Implied: true})
	return &plan.Plan{Stages: []*plan.Stage{&p.Stage}}, nil
}

func asRoot(script, argument string) *plan.Run {
	return &plan.Run{User: "root", Workdir: "/", Env: []string{"PATH=" + defaultPath}, Argv: []string{"/bin/sh", "-c", script, "sh", argument}}
}

func (p *planner) read(given Step, step *plan.Step) (err error) {
	switch first := given.arg(0); {
	case slices.ContainsFunc(given.Args, func(arg string) bool { return len(arg) > maxCommand || strings.Contains(arg, "\x00") }):
		return fmt.Errorf("an argument has at most %d KiB and no NUL; copy it in as a file", (maxCommand+1)>>10)
	case !given.is("RUN", "COPY", "ADD", "ENV", "ARG", "WORKDIR", "USER"):
		return errors.New("that type of step is not supported; use RUN, COPY, ENV, WORKDIR or USER")
	case first == "":
		return errors.New("the step has no argument")
	case given.is("RUN"):
		step.Run = &plan.Run{
			User: cmp.Or(given.arg(1), p.Config.User), Workdir: cmp.Or(p.Config.Workdir, "/"), Env: slices.Clone(p.Config.Env),
			Argv: []string{"/bin/sh", "-c", runScript, "sh", first, p.Config.Workdir},
		}
	case given.is("COPY", "ADD"):
		step.Copy, err = p.copy(given)
	case given.is("ENV", "ARG"):
		err = p.setVariables(given.Args)
	case given.is("WORKDIR"):
		if p.Config.Workdir = resolve(cmp.Or(p.Config.Workdir, "/"), first); len(p.Config.Workdir) > maxPath {
			return fmt.Errorf("a path has at most %d bytes", maxPath)
		}
		step.Mkdir = &plan.Mkdir{Path: p.Config.Workdir, Owner: p.Config.User}
	case len(first) > 80:
		return errors.New("the user's name is too long")
	default:
		p.setUser(first, given.arg(1) == "true", step)
	}
	return err
}

// setUser makes an account that the image lacks. A number needs none.
func (p *planner) setUser(user string, sudo bool, step *plan.Step) {
	p.Config.User = user
	switch name, _, _ := strings.Cut(user, ":"); {
	case name == "root" || name == sandbox.DefaultUser || strings.Trim(name, "0123456789") == "":
	case sudo:
		step.Account = name
	default:
		step.Run = asRoot(userScript, name)
	}
}

func resolve(folder, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(folder, name)
}

// copy takes all of its upload that lies under the part of the source before any pattern, since the client has
// matched the files already.
func (p *planner) copy(given Step) (*plan.Copy, error) {
	if given.arg(1) == "" || !hashPattern.MatchString(given.FilesHash) {
		return nil, errors.New("a copy needs a source, a destination and the hash of its files")
	}
	source := path.Join("/", given.arg(0))
	if i := strings.IndexAny(source, "*?[{"); i >= 0 {
		source = path.Dir(source[:i] + "*")
	}
	home := "/root"
	if name, _, _ := strings.Cut(p.Config.User, ":"); name != "root" && name != "0" {
		home = path.Join("/home", name)
	}
	dest := resolve(cmp.Or(p.Config.Workdir, home), given.arg(1))
	if last := path.Base("/x/" + given.arg(1)); strings.HasSuffix(given.arg(1), "/") || last == "." || last == ".." {
		dest = strings.TrimSuffix(dest, "/") + "/"
	}
	c := &plan.Copy{
		Request: copyset.Request{Sources: []string{path.Join("/", given.FilesHash, source)}, Dest: dest, Mode: given.arg(3)},
		Owner:   cmp.Or(given.arg(2), p.Config.User), Verbatim: true,
	}
	if strings.Trim(c.Owner, "0123456789") == "" {
		c.Owner += ":" + c.Owner
	}
	return c, c.Check()
}
