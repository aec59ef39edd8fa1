// Package sandbox gives sprites the life that E2B's sandboxes have: an id, tokens, a deadline and a pause.
package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"iter"
	"log/slog"
	"strings"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sprite"
)

// DefaultUser is the account of a sandbox whose template names none.
const DefaultUser = "user"

// ErrNotRunning means that a sandbox is paused or gone.
var ErrNotRunning = errors.New("the sandbox is not running")

// Sandbox is a sprite that was made as one.
type Sandbox struct {
	catalog.Sandbox
	Settings sprite.Settings
}

// Ref names its sprite.
func (b Sandbox) Ref() sprite.Ref { return sprite.Ref{Org: b.Settings.Org, Name: b.Settings.Name} }

// Variables are what each of its commands gets, after those of the account.
func (b Sandbox) Variables(c sprite.Computer) []string {
	return append([]string{"E2B_SANDBOX=true", "E2B_SANDBOX_ID=" + b.ID, "E2B_TEMPLATE_ID=" + b.TemplateID}, c.Env...)
}

// Template is what a sandbox starts from.
type Template struct {
	ID, Alias      string
	Image          catalog.Image
	CPUs, MemoryMB int // 0 is the host's default
	User, Workdir  string
	Variables      map[string]string // under those of the create
}

// Options are a Service's parts.
type Options struct {
	Sprites *sprite.Manager
	Catalog *catalog.Catalog
	Log     *slog.Logger
}

// Service is one host's access to the sandboxes. It is safe for concurrent use.
type Service struct{ Options }

// New returns a Service.
func New(opts Options) *Service { return &Service{opts} }

// Create makes a running sandbox. Its settings have any variables, network policy and Sandbox that were asked for.
func (s *Service) Create(ctx context.Context, caller auth.Principal, from Template, settings sprite.Settings) (Sandbox, error) {
	record := *settings.Sandbox
	record.ID = "i" + strings.ToLower(rand.Text()[:20])
	record.TemplateID, record.Alias, record.User, record.Workdir = from.ID, from.Alias, from.User, from.Workdir
	record.AccessToken, record.TrafficToken, record.StartedAt = rand.Text(), rand.Text(), time.Now().UTC()
	settings.Org, settings.Name, settings.Sandbox = caller.Org, record.ID, &record
	settings.CPUs, settings.MemoryMB = from.CPUs, from.MemoryMB
	info, err := s.Sprites.CreateFrom(ctx, from.Image, settings, false)
	if err != nil {
		return Sandbox{}, err
	}
	box := Sandbox{record, info.Settings}
	return box, s.Use(ctx, box, "create", func(ctx context.Context, c sprite.Computer) error { return prepareAccount(ctx, box, c) })
}

// Find returns the sandbox with that id, whoever asks. It wakes nothing, and is quick for one that runs here.
func (s *Service) Find(ctx context.Context, id string) (Sandbox, error) {
	info, err := s.Sprites.Get(ctx, sprite.Ref{Org: catalog.DefaultOrg, Name: id})
	if err != nil || info.Sandbox == nil {
		return Sandbox{}, errors.Join(sprite.ErrNotFound, err)
	}
	return Sandbox{*info.Sandbox, info.Settings}, nil
}

// Get is Find, among the sandboxes that the caller may use.
func (s *Service) Get(ctx context.Context, caller auth.Principal, id string) (Sandbox, error) {
	box, err := s.Find(ctx, id)
	if err == nil && (box.Settings.Org != caller.Org || !caller.Allows(box.Settings.Name)) {
		return Sandbox{}, sprite.ErrNotFound
	}
	return box, err
}

// Reachable yields the sandboxes that traffic may be for: those that run, and then those that it would resume.
func (s *Service) Reachable(ctx context.Context) iter.Seq[Sandbox] {
	return func(yield func(Sandbox) bool) {
		page, _ := s.Sprites.List(ctx, catalog.DefaultOrg, "", "", 100)
		for _, info := range page.Sprites {
			if info.Sandbox != nil && !yield(Sandbox{*info.Sandbox, info.Settings}) {
				return
			}
		}
	}
}

// IsRunning reports whether traffic would be served without a resume.
func (b Sandbox) IsRunning() bool { return b.ID != "" }

// Use is sprite.Manager.Use for traffic that has been authorised. It resumes a paused sandbox that allows this, and
// otherwise fails with ErrNotRunning. That is also the cause with which a pause or a kill ends the context of use.
func (s *Service) Use(ctx context.Context, box Sandbox, purpose string, use func(context.Context, sprite.Computer) error) error {
	return s.Sprites.Use(ctx, box.Ref(), purpose, func(c sprite.Computer) error { return use(ctx, c) })
}

// Kill purges a sandbox.
func (s *Service) Kill(ctx context.Context, box Sandbox) error {
	return s.Sprites.Delete(ctx, box.Ref(), true)
}
