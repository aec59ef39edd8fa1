package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/build/plan"
)

// dockerfileBuild is the flags of a build that is not a recipe's.
type dockerfileBuild struct {
	client.BuildRequest
	file, memory string
	args         []string
}

func (a *app) imageBuildCommand() *cobra.Command {
	var b dockerfileBuild
	cmd := &cobra.Command{
		Use:   "build base | dev | -f DOCKERFILE [FOLDER]",
		Short: "Build one of hob's images, or your own from a Dockerfile",
		Long: "Build one of hob's images on this host, or have the server build a Dockerfile in a sprite.\n" +
			"COPY reads from FOLDER, which is the Dockerfile's unless you name another.",
		Example: "  hob image build dev\n  hob image build -f Dockerfile -t app\n  hob image build ./app --target test --build-arg VERSION=2",
		Args:    argCount(0, 1),
	}
	own := pflag.NewFlagSet("", pflag.ContinueOnError)
	own.StringVarP(&b.file, "file", "f", "", "the `Dockerfile`, or - for standard input")
	own.StringVarP(&b.Name, "tag", "t", "", "`name` for the image (default: the folder's)")
	own.StringVar(&b.Target, "target", "", "the `stage` to build (default: the last)")
	own.StringArrayVar(&b.args, "build-arg", nil, "`NAME=value` for an ARG, or NAME for that variable's value here (repeatable)")
	own.BoolVar(&b.NoCache, "no-cache", false, "run every step")
	own.BoolVar(&b.Shared, "shared", false, "let tokens with a prefix use the image")
	own.IntVar(&b.CPUs, "cpus", 0, "`number` of CPUs for the steps")
	own.StringVar(&b.memory, "memory", "", "`size` of the memory for the steps, such as 4G")
	own.BoolVar(&a.asJSON, "json", false, "print JSON")
	addRecipeFlags(cmd)
	cmd.Flags().AddFlagSet(own)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		folder := strings.Join(args, "")
		if folder == "" && b.file == "" {
			return usageError("say what to build: base, dev, or a Dockerfile with -f")
		}
		isRecipe := b.file == "" && !strings.ContainsAny(folder, `./\`)
		cmd.LocalNonPersistentFlags().VisitAll(func(flag *pflag.Flag) {
			if isOwn := own.Lookup(flag.Name) != nil; flag.Changed && isOwn && isRecipe {
				err = usageError("--%s is for a Dockerfile; name one with -f, or its folder as ./%s", flag.Name, folder)
			} else if flag.Changed && !isOwn && !isRecipe {
				err = usageError("--%s is for hob's own images, not for a Dockerfile", flag.Name)
			}
		})
		if err != nil {
			return err
		} else if isRecipe {
			return a.buildRecipe(cmd, folder)
		}
		return a.buildDockerfile(cmd.Context(), b, folder)
	}
	return cmd
}

func (a *app) buildDockerfile(ctx context.Context, b dockerfileBuild, folder string) (err error) {
	b.file, folder = cmp.Or(b.file, filepath.Join(folder, "Dockerfile")), cmp.Or(folder, filepath.Dir(b.file))
	if err := b.settle(); err != nil {
		return err
	}
	files, err := openBuildContext(folder, b.file)
	if err != nil {
		return err
	}
	if b.Dockerfile, err = a.readDockerfile(b.file); err != nil {
		return err
	}
	dockerfile, err := plan.Parse(b.Dockerfile)
	if err != nil {
		return fmt.Errorf("cannot build %s:\n%w", b.file, err)
	}
	if err := files.choose(dockerfile.ContextPatterns()); err != nil {
		return err
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	if b.Name == "" {
		if b.Name, err = nameAfterFolder(ctx, c, files.root); err != nil {
			return err
		}
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	// The server plans for itself. This has it pull the images first, with the user's own login where one needs that.
	if _, err := dockerfile.Plan(plan.Options{Target: b.Target, Args: b.Args, Image: func(name string) (plan.Config, error) {
		image, err := a.ensureImageWithLogin(ctx, c, name)
		return plan.Config{User: image.User, Workdir: image.Workdir, Env: image.Env}, err
	}}); err != nil {
		return err
	}
	return a.sendBuild(ctx, c, b.BuildRequest, files)
}

func (a *app) buildProgress(event client.ImageEvent) {
	event.Message = tidyLog(event.Message)
	a.imageProgress(event)
}

func (a *app) sendBuild(ctx context.Context, c *client.Client, request client.BuildRequest, files *buildContext) error {
	if n, bytes := files.size(); n > 0 {
		a.note("Sending %s (%s).", count(n, "file"), size(bytes))
	}
	upload, tar := io.Pipe()
	unreadable := make(chan error, 1)
	go func() {
		err := files.writeTar(tar)
		unreadable <- err
		_ = tar.CloseWithError(err)
	}()
	image, err := c.BuildImage(ctx, request, upload, a.buildProgress)
	_ = upload.Close()
	if failure := <-unreadable; failure != nil && !errors.Is(failure, io.ErrClosedPipe) {
		return failure
	} else if err != nil {
		return err
	}
	return a.printMade("Built", image)
}

// settle reads the flags that are more than text.
func (b *dockerfileBuild) settle() (err error) {
	b.Args = map[string]string{}
	for _, arg := range b.args {
		name, value, given := strings.Cut(arg, "=")
		if !given {
			value, given = os.LookupEnv(name)
		}
		if given {
			b.Args[name] = value
		}
	}
	if b.memory != "" {
		b.RAMMB, err = parseMemory(b.memory)
	}
	return err
}

func (a *app) readDockerfile(name string) (string, error) {
	in := a.stdin
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return "", fmt.Errorf("%w; name the Dockerfile with -f", err)
		}
		defer file.Close()
		in = file
	}
	text, err := plan.Decode(in)
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", name, err)
	} else if !utf8.ValidString(text) { // JSON would change it without a word
		valid := 0
		for line := range strings.Lines(text) {
			if valid++; !utf8.ValidString(line) && !strings.HasPrefix(strings.TrimSpace(line), "#") {
				return "", fmt.Errorf("line %d of %s is not UTF-8; save the file as that", valid, name)
			}
		}
	}
	return text, nil
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// nameAfterFolder will not replace an image that cannot be built again, since nobody typed its name.
func nameAfterFolder(ctx context.Context, c *client.Client, folder string) (string, error) {
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(filepath.Base(folder)), "-"), "-")
	if name == "" || name == "dev" || name == "default" || name == "scratch" {
		return "", usageError("the image cannot be named after the folder %s; name it with -t", folder)
	}
	image, err := c.Image(ctx, name)
	if err == nil && image.Source != client.BuildSource {
		return "", usageError("the image %s is not from a Dockerfile; give the new one a name with -t, which may be that one", name)
	} else if refused, ok := errors.AsType[*client.Error](err); ok && refused.Status == http.StatusNotFound {
		err = nil
	}
	return name, err
}

func (a *app) imagePruneCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "prune",
		Short: "Give up the cached steps of builds",
		Args:  argCount(0, 0),
		RunE: a.withServer(func(ctx context.Context, c *client.Client, _ []string) error {
			err := c.PruneBuildCache(ctx)
			if err == nil {
				a.note("Gave up the cached steps. The next collection frees their space, or `hob admin gc` does now.")
			}
			return err
		}),
	}
}
