package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hob/hob/internal/image"
	"github.com/hob/hob/internal/interpreter/inguest"
	"github.com/hob/hob/internal/server"
)

func addRecipeFlags(cmd *cobra.Command) {
	cmd.Flags().Bool("if-missing", false, "do nothing if the cache has it")
	server.AddConfigFlags(cmd.Flags(), "image-cache", "mirror", "ca-cert", "agent", "conda-channel", "npm-registry", "pypi-index", "micromamba", "cursor-installer")
}

func (a *app) buildRecipe(cmd *cobra.Command, name string) error {
	ifMissing, _ := cmd.Flags().GetBool("if-missing")
	if !slices.Contains(image.Recipes(), name) {
		return usageError("there is no recipe for %q: choose %s, or give a Dockerfile with -f", name, strings.Join(image.Recipes(), " or "))
	}
	config, err := server.LoadConfig(cmd.Flags())
	if err != nil {
		return err
	}
	a.noteOwnCache(cmd, name)
	ctx, stop := interruptible(cmd.Context())
	defer stop()
	progress := func(step string) { a.note("hob: %s", step) }
	if _, err := image.EnsureRuntime(ctx, config.Image, config.Agent, progress); err != nil {
		return err
	}
	build := image.Build
	if ifMissing {
		build = image.Ensure
	}
	built, err := build(ctx, config.Image, name, progress)
	if err != nil {
		return err
	}
	for _, sentence := range built.LeftOut {
		a.note("%s", sentence)
	}
	a.note("The image %s is ready in %s.", name, config.Image.CacheDir)
	if name != "base" { // which a server takes up at its start
		a.offerBuild(ctx, built)
	}
	return nil
}

// offerBuild has a server on this machine store the image now, so that no create has to wait for that.
func (a *app) offerBuild(ctx context.Context, built image.Built) {
	c, err := connectWithoutStarting()
	if err != nil || !isLoopback(c.URL()) {
		a.note("A server stores it at its first use, which can take minutes.")
		return
	}
	switch stored, err := c.EnsureImage(ctx, built.Name, a.imageProgress); {
	case err != nil:
		a.note("The server at %s has not taken it up: %v", c.URL(), err)
	case stored.Build != built.Build:
		a.note("The server has another build. If it shares this cache, it changes over within minutes.")
	default:
		a.note("The server has it.")
		if built.Name == inguest.Image {
			if _, err := c.EnsureImage(ctx, inguest.Template, a.imageProgress); err != nil {
				a.note("The server has not made %s of it: %v", inguest.Template, err)
			}
		}
	}
}
