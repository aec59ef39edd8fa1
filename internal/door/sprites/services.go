package sprites

import (
	"cmp"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sprite"
)

const (
	purposeService = "service"
	defaultWatch   = 5 * time.Second
	maxWatch       = 24 * time.Hour
)

// serviceRoutes reach the sprite only by request.use, so that the door inside a sprite can serve them too.
func (d *door) serviceRoutes(prefix string) {
	one := prefix + "/services/{service}"
	d.route(policy.ToRead, "GET", prefix+"/services", d.listServices)
	d.route(policy.ToRead, "GET", one, d.getService)
	d.route(policy.ToUse, "PUT", one, d.putService)
	d.route(policy.ToUse, "DELETE", one, d.deleteService)
	d.route(policy.ToUse, "POST", one, d.signalService) // services/signal, which must not keep a service from having that name
	d.route(policy.ToUse, "POST", one+"/start", func(r *request) error { return d.startService(r, guest.StartService{}) })
	d.route(policy.ToUse, "POST", one+"/restart", func(r *request) error { return d.startService(r, guest.StartService{Restart: true}) })
	d.route(policy.ToUse, "POST", one+"/stop", d.stopService)
	d.route(policy.ToRead, "GET", one+"/logs", d.serviceLogs)
}

// useService runs work if the request's query is good, and a service could have that name.
func (r *request) useService(name string, work func(sprite.Computer) error) error {
	if err := guest.CheckServiceName(name); err != nil {
		return refuse(http.StatusNotFound, "not_found", "there is no such service: %v", err)
	}
	if r.query.err != nil {
		return r.query.err
	}
	return r.use(purposeService, work)
}

func (d *door) listServices(r *request) error {
	return r.use(purposeService, func(c sprite.Computer) error {
		services, err := c.Agent.Services(r.Context())
		if err != nil {
			return err
		}
		body := []client.Service{}
		for _, service := range services {
			body = append(body, r.serviceBody(service))
		}
		return r.reply(http.StatusOK, body)
	})
}

func (d *door) getService(r *request) error {
	name := r.PathValue("service")
	return r.useService(name, func(c sprite.Computer) error {
		service, err := c.Agent.Service(r.Context(), name)
		if err != nil {
			return err
		}
		return r.reply(http.StatusOK, r.serviceBody(service))
	})
}

func (r *request) serviceBody(service guest.Service) client.Service {
	def, state := service.Definition, service.State
	body := client.Service{
		Name: def.Name,
		ServiceRequest: client.ServiceRequest{
			Cmd: def.Cmd, Args: append([]string{}, def.Args...), Env: map[string]string{}, Dir: def.Dir,
			Needs: append([]string{}, def.Needs...), HTTPPort: int(def.HTTPPort),
		},
		State: client.ServiceState{Name: def.Name, Status: string(state.Status), PID: state.PID, RestartCount: state.Restarts, Error: state.Error},
	}
	for _, variable := range r.shownList(def.Env) {
		name, value, _ := strings.Cut(variable, "=")
		body.Env[name] = value
	}
	if state.Started != 0 {
		body.State.StartedAt = wireTime(state.Started.Time())
	}
	if state.NextRestart != 0 {
		body.State.NextRestartAt = wireTime((state.NextRestart + 999).Time()) // rounded up, so that it has not passed already
	}
	return body
}

func parseDefinition(name string, body client.ServiceRequest) (guest.ServiceDefinition, error) {
	def := guest.ServiceDefinition{Name: name, Cmd: body.Cmd, Args: body.Args, Dir: body.Dir, Needs: body.Needs, HTTPPort: uint16(body.HTTPPort)}
	if body.HTTPPort < 0 || body.HTTPPort > math.MaxUint16 {
		return def, badRequest("http_port is %d, and must be from 1 to %d", body.HTTPPort, math.MaxUint16)
	}
	for _, variable := range slices.Sorted(maps.Keys(body.Env)) {
		if err := sprite.CheckVariable(variable, body.Env[variable]); err != nil {
			return def, err
		}
		def.Env = append(def.Env, variable+"="+body.Env[variable])
	}
	if err := def.Check(); err != nil {
		return def, badRequest("%v", err)
	}
	return def, nil
}

func (d *door) putService(r *request) error {
	var body client.ServiceRequest
	if err := r.decode(&body); err != nil {
		return err
	}
	def, err := parseDefinition(r.PathValue("service"), body)
	if err != nil {
		return err
	}
	return d.startService(r, guest.StartService{Define: &def})
}

func (q *query) durationUpTo(name string, fallback, most time.Duration) time.Duration {
	value := q.duration(name, fallback)
	if value > most {
		q.fail(badRequest("%s must be from 0 to %v", name, most))
	}
	return value
}

func (d *door) startService(r *request, start guest.StartService) error {
	start.Name, start.Watch = r.PathValue("service"), r.query.durationUpTo("duration", defaultWatch, maxWatch)
	return r.streamService(false, func(c sprite.Computer) (*guest.ServiceEvents, error) {
		start.Env = c.Env
		return c.Agent.StartService(r.Context(), start)
	})
}

func (d *door) stopService(r *request) error {
	stop := guest.StopService{Name: r.PathValue("service"), Timeout: r.query.durationUpTo("timeout", defaultKillTimeout, maxKillTimeout)}
	return r.streamService(false, func(c sprite.Computer) (*guest.ServiceEvents, error) { return c.Agent.StopService(r.Context(), stop) })
}

func (d *door) serviceLogs(r *request) error {
	logs := guest.ServiceLogs{Name: r.PathValue("service"), Lines: -1, Follow: r.query.durationUpTo("duration", 0, maxWatch)}
	// Upstream's clients mean all by lines=0, so it takes follow to ask for only what is new.
	follow := r.query.flag("follow", false)
	if lines := int(r.query.number("lines", 0, math.MaxInt32)); lines > 0 || follow && r.query.Get("lines") != "" {
		logs.Lines = lines
	}
	if follow && logs.Follow == 0 {
		logs.Follow = -1
	}
	return r.streamService(follow, func(c sprite.Computer) (*guest.ServiceEvents, error) { return c.Agent.ServiceLogs(r.Context(), logs) })
}

func (d *door) deleteService(r *request) error {
	name := r.PathValue("service")
	return r.replyDone(r.useService(name, func(c sprite.Computer) error { return c.Agent.DeleteService(r.Context(), name) }))
}

func (d *door) signalService(r *request) error {
	if r.PathValue("service") != "signal" {
		r.w.Header().Set("Allow", "GET, PUT, DELETE")
		return refuse(http.StatusMethodNotAllowed, "method_not_allowed", "this route takes GET, PUT, DELETE, not POST; PUT creates a service")
	}
	var body client.ServiceSignal
	if err := r.decode(&body); err != nil {
		return err
	}
	sig, err := parseSignal(body.Signal)
	if body.Name == "" {
		err = cmp.Or(err, badRequest("name is missing: say which service to signal"))
	}
	if err != nil {
		return err
	}
	return r.replyDone(r.useService(body.Name, func(c sprite.Computer) error {
		return c.Agent.SignalService(r.Context(), guest.SignalService{Name: body.Name, Signal: int(sig)})
	}))
}
