package sprites

import (
	"context"
	"log/slog"
	"net/http"
	"path"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/audit"
	"github.com/hob/hob/internal/connector"
	"github.com/hob/hob/internal/door/mux"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/reqlog"
	"github.com/hob/hob/internal/sprite"
)

type selfKey struct{}

// ForSelf returns the routes that a sprite can use on itself, with no token. This door has no Manager, so they can
// reach nothing but what a Self offers.
func ForSelf(url func(sprite.Ref) string, connectors connector.Source, trail *audit.Log, log *slog.Logger) func(sprite.Self, http.ResponseWriter, *http.Request) {
	d := newSelfDoor(url, connectors, log)
	d.Audit = trail
	noRoute := d.serve(policy.ToRead, func(r *request) error {
		return refuse(http.StatusNotFound, "not_found", "this socket has no route %.20s %.200q; /.sprite/llm.txt lists them", r.Method, r.URL.Path)
	})
	d.mux.Otherwise("/", noRoute)

	return func(self sprite.Self, w http.ResponseWriter, r *http.Request) {
		r = r.WithContext(context.WithValue(r.Context(), selfKey{}, &self))
		if given := r.URL.EscapedPath(); path.Clean(given) != given || !path.IsAbs(given) {
			noRoute.ServeHTTP(w, r)
		} else {
			d.mux.ServeHTTP(w, r)
		}
	}
}

// SelfRoutes are the patterns of those routes.
func SelfRoutes() []string { return newSelfDoor(nil, nil, nil).mux.Patterns() }

func newSelfDoor(url func(sprite.Ref) string, connectors connector.Source, log *slog.Logger) *door {
	d := &door{Options: Options{URL: url, Log: log}, mux: &mux.Mux{Door: reqlog.Inside}, methods: map[string][]string{}}
	d.route(policy.ToRead, "GET", "/info", d.describeSelf)
	d.route(policy.ToRead, "GET", "/policy/network", func(r *request) error { return r.reply(http.StatusOK, networkPolicyBody(r.self.Settings().Network)) })
	d.discoveryRoutes(connectors)
	d.route(policy.ToRead, "GET", "/v1/environment", func(r *request) error { return r.reply(http.StatusOK, append([]string{}, r.self.Computer().Env...)) })
	d.taskRoutes()
	d.serviceRoutes("/v1")
	d.hookRoutes("/v1")
	d.route(policy.ToUse, "POST", "/v1/checkpoint", d.createCheckpoint)
	d.route(policy.ToRead, "GET", "/v1/checkpoints", d.listCheckpoints)
	d.route(policy.ToRead, "GET", "/v1/checkpoints/{id}", d.getCheckpoint)
	d.route(policy.ToUse, "DELETE", "/v1/checkpoints/{id}", d.deleteCheckpoint)
	d.route(policy.ToUse, "POST", "/v1/checkpoints/{id}/restore", restoreSelf)
	return d
}

// admitSelf reports whether the request came from inside a sprite, which is then the one that it is about.
func (r *request) admitSelf() (is bool, err error) {
	if r.self, is = r.Context().Value(selfKey{}).(*sprite.Self); is {
		settings := r.self.Settings()
		r.sprite = sprite.Ref{Org: settings.Org, Name: settings.Name}
		r.query, err = parseQuery(r.URL.RawQuery)
	}
	return is, err
}

func (d *door) describeSelf(r *request) error {
	s := r.self.Settings()
	return r.reply(http.StatusOK, map[string]string{
		"version": client.Version, "sprite_name": s.Name, "sprite_id": s.ID, "sprite_url": d.URL(r.sprite), "org": s.Org,
	})
}

func restoreSelf(r *request) error {
	id := r.PathValue("id")
	if err := r.self.RestoreSoon(r.Context(), id); err != nil {
		return err
	}
	return r.reply(http.StatusAccepted, map[string]string{"id": id, "message": "Restoring to " + id + "; every process is about to end"})
}

// checkpointer is a sprite's checkpoints, as the caller may use them.
type checkpointer interface {
	History(ctx context.Context) (sprite.History, error)
	Checkpoint(ctx context.Context, opts sprite.CheckpointOptions) (sprite.Checkpoint, error)
	DeleteCheckpoint(ctx context.Context, id string, purge, force bool) error
}

func (r *request) checkpoints() checkpointer {
	if r.self != nil {
		return r.self
	}
	return fromOutside{r.sprites, r.sprite}
}

type fromOutside struct {
	sprites *sprite.Manager
	ref     sprite.Ref
}

func (o fromOutside) History(ctx context.Context) (sprite.History, error) {
	return o.sprites.History(ctx, o.ref)
}

func (o fromOutside) Checkpoint(ctx context.Context, opts sprite.CheckpointOptions) (sprite.Checkpoint, error) {
	return o.sprites.Checkpoint(ctx, o.ref, opts)
}

func (o fromOutside) DeleteCheckpoint(ctx context.Context, id string, purge, force bool) error {
	return o.sprites.DeleteCheckpoint(ctx, o.ref, id, purge, force)
}
