package sprites

import (
	"cmp"
	"net/http"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/policy"
)

const maxTaskName = 128

type taskBody struct {
	Name      string    `json:"name"`
	StartedAt time.Time `json:"started_at"`
	ExpiresAt time.Time `json:"expires_at"`
}

func (d *door) taskRoutes() {
	const all, one = "/v1/tasks", "/v1/tasks/{task}"
	d.route(policy.ToRead, "GET", all, func(r *request) error {
		tasks, err := r.callTasks(guest.TaskCall{})
		if err != nil {
			return err
		}
		return r.reply(http.StatusOK, map[string][]taskBody{"tasks": tasks})
	})
	d.route(policy.ToRead, "GET", one, func(r *request) error { return r.replyTask(http.StatusOK, guest.TaskCall{Name: r.PathValue("task")}) })
	d.route(policy.ToUse, "POST", all, setTask)
	d.route(policy.ToUse, "PUT", all, setTask)
	d.route(policy.ToUse, "PUT", one, setTask)
	d.route(policy.ToUse, "DELETE", one, func(r *request) error {
		_, err := r.callTasks(guest.TaskCall{Name: r.PathValue("task"), Delete: true})
		return r.replyDone(err)
	})
}

func (r *request) callTasks(call guest.TaskCall) ([]taskBody, error) {
	tasks, err := r.self.Computer().Agent.Tasks(r.Context(), call)
	bodies := []taskBody{}
	for _, task := range tasks {
		bodies = append(bodies, taskBody{task.Name, wireTime(task.Started.Time()), wireTime(task.Expires.Time())})
	}
	return bodies, err
}

func (r *request) replyTask(status int, call guest.TaskCall) error {
	tasks, err := r.callTasks(call)
	if err != nil {
		return err
	}
	return r.reply(status, tasks[0])
}

func setTask(r *request) error {
	var body struct {
		Name   string     `json:"name"`
		Expire expiryText `json:"expire"`
	}
	if err := r.decode(&body); err != nil {
		return err
	}
	name := cmp.Or(r.PathValue("task"), body.Name)
	life, ok := parseDuration(string(body.Expire))
	switch {
	case name == "" || name == "." || name == ".." || len(name) > maxTaskName || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return badRequest("name is %.80q, and must be 1 to %d bytes of text other than . and .., with no control character", name, maxTaskName)
	case body.Name != "" && body.Name != name:
		return badRequest("the path names the task %.80q, and the body %.80q", name, body.Name)
	case !ok || life < time.Second || life > guest.MaxTaskLife:
		return badRequest(`expire is %.40q, and must be from 1 to %.0f seconds, or a duration such as "5m"; refresh a task that needs longer`,
			body.Expire, guest.MaxTaskLife.Seconds())
	}
	// The sprite may have been judged idle a moment before it had the task.
	defer r.self.Hold("task")()
	if r.Method == http.MethodPost {
		return r.replyTask(http.StatusCreated, guest.TaskCall{Name: name, Life: life, Create: true})
	}
	return r.replyTask(http.StatusOK, guest.TaskCall{Name: name, Life: life})
}
