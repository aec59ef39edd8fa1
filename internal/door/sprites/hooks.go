package sprites

import (
	"cmp"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sprite"
)

const purposeHooks = "hooks"

var (
	hookName    = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,63}$`)
	hookReasons = map[string][]guest.Waking{
		"wake": {guest.FromWarm, guest.FromCold}, "warm": {guest.FromWarm}, "cold": {guest.FromCold}, "fork": {guest.AsFork}, "boot": {guest.Booted},
	}
)

func (d *door) hookRoutes(prefix string) {
	one := prefix + "/hooks/{hook}"
	d.route(policy.ToRead, "GET", prefix+"/hooks", listHooks)
	d.route(policy.ToRead, "GET", one, func(r *request) error { return r.replyHook(guest.HookCall{}) })
	d.route(policy.ToUse, "PUT", one, putHook)
	d.route(policy.ToUse, "DELETE", one, func(r *request) error {
		_, err := r.callHooks(guest.HookCall{Delete: r.PathValue("hook")})
		return r.replyDone(err)
	})
	d.route(policy.ToRead, "GET", one+"/logs", hookLog)
}

func (r *request) callHooks(call guest.HookCall) (hooks []guest.Hook, err error) {
	err = r.use(purposeHooks, func(c sprite.Computer) (err error) {
		hooks, err = c.Agent.Hooks(r.Context(), call)
		return err
	})
	return hooks, err
}

func listHooks(r *request) error {
	hooks, err := r.callHooks(guest.HookCall{})
	if err != nil {
		return err
	}
	bodies := []client.Hook{}
	for _, hook := range hooks {
		bodies = append(bodies, r.hookBody(hook))
	}
	return r.reply(http.StatusOK, bodies)
}

func (r *request) replyHook(call guest.HookCall) error {
	hooks, err := r.callHooks(call)
	if err != nil {
		return err
	}
	name := r.PathValue("hook")
	if i := slices.IndexFunc(hooks, func(hook guest.Hook) bool { return hook.Name == name }); i >= 0 {
		return r.reply(http.StatusOK, r.hookBody(hooks[i]))
	}
	return refuse(http.StatusNotFound, "not_found", "there is no hook named %.80q", name)
}

func putHook(r *request) error {
	var body client.HookRequest
	if err := r.decode(&body); err != nil {
		return err
	}
	hook, err := parseHook(r.PathValue("hook"), body)
	if err != nil {
		return err
	}
	return r.replyHook(guest.HookCall{Put: &hook})
}

func hookLog(r *request) error {
	return r.use(purposeHooks, func(c sprite.Computer) error {
		text, err := c.Agent.HookLog(r.Context(), r.PathValue("hook"))
		if err == nil {
			r.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			_, _ = r.w.Write(text)
		}
		return err
	})
}

func parseHook(name string, body client.HookRequest) (guest.Hook, error) {
	hook := guest.Hook{
		Name: name, Argv: append([]string{body.Cmd}, body.Args...), Dir: body.Dir,
		Timeout: cmp.Or(time.Duration(body.TimeoutSeconds)*time.Second, guest.DefaultHookTimeout),
	}
	for _, variable := range slices.Sorted(maps.Keys(body.Env)) {
		if err := sprite.CheckVariable(variable, body.Env[variable]); err != nil {
			return hook, err
		}
		hook.Env = append(hook.Env, variable+"="+body.Env[variable])
	}
	if len(body.On) == 0 {
		body.On = []string{"wake", "fork"}
	}
	for _, reason := range body.On {
		if hookReasons[reason] == nil {
			return hook, badRequest("on has %.40q, and takes wake, warm, cold, fork and boot", reason)
		}
		hook.On = append(hook.On, hookReasons[reason]...)
	}
	slices.Sort(hook.On)
	hook.On = slices.Compact(hook.On)
	switch text := strings.Join(slices.Concat(hook.Argv, hook.Env, []string{hook.Dir}), " "); {
	case !hookName.MatchString(name):
		return hook, badRequest("the name %.80q is not valid: use up to 64 letters, digits, dots, hyphens and underscores, a letter or digit first", name)
	case body.Cmd == "":
		return hook, badRequest("cmd is missing: name the program to run")
	case strings.Contains(text, "\x00"):
		return hook, badRequest("the command holds a NUL, which no program can be given")
	case len(text) > guest.MaxHookSize:
		return hook, badRequest("the command and its variables are longer than %d KiB; put them in a script", guest.MaxHookSize>>10)
	case body.TimeoutSeconds < 0 || body.TimeoutSeconds > int(guest.MaxHookTimeout.Seconds()):
		return hook, badRequest("timeout_seconds is %d, and must be from 1 to %.0f", body.TimeoutSeconds, guest.MaxHookTimeout.Seconds())
	}
	return hook, nil
}

func (r *request) hookBody(hook guest.Hook) client.Hook {
	body := client.Hook{
		Name: hook.Name, Running: hook.Running,
		HookRequest: client.HookRequest{Args: []string{}, Env: map[string]string{}, Dir: hook.Dir, On: []string{}, TimeoutSeconds: int(hook.Timeout.Seconds())},
	}
	if len(hook.Argv) > 0 {
		body.Cmd, body.Args = hook.Argv[0], hook.Argv[1:]
	}
	for _, variable := range r.shownList(hook.Env) {
		name, value, _ := strings.Cut(variable, "=")
		body.Env[name] = value
	}
	for _, reason := range hook.On {
		body.On = append(body.On, string(reason))
	}
	if last := hook.Last; last != nil {
		body.LastRun = &client.HookRun{
			Reason: string(last.Reason), StartedAt: wireTime(last.Started.Time()), EndedAt: wireTime(last.Ended.Time()),
			ExitCode: int(last.Code), TimedOut: last.TimedOut,
		}
	}
	return body
}
