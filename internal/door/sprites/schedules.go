package sprites

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sprite"
)

func (d *door) scheduleRoutes() {
	const all, one = oneSprite + "/schedules", oneSprite + "/schedules/{schedule}"
	d.route(policy.ToUse, "POST", all, d.addSchedule)
	d.route(policy.ToRead, "GET", all, d.listSchedules)
	d.route(policy.ToUse, "DELETE", all, func(r *request) error { return r.replyDone(d.Schedules.RemoveAll(r.Context(), r.sprite)) })
	d.route(policy.ToRead, "GET", one, d.getSchedule)
	d.route(policy.ToUse, "DELETE", one, func(r *request) error {
		return r.replyDone(d.Schedules.Remove(r.Context(), r.sprite, r.PathValue("schedule")))
	})
	d.route(policy.ToUse, "POST", one+"/run", d.runSchedule)
}

func runBody(run catalog.Run) client.ScheduleRun {
	body := client.ScheduleRun{
		Number: run.Number, State: string(run.State), Manual: run.Manual, ExitCode: run.ExitCode, Problem: run.Problem,
		DueAt: wireTime(run.DueAt), StartedAt: wireTime(run.StartedAt), EndedAt: wireTime(run.EndedAt), SessionCreated: wireTime(run.SessionCreated),
	}
	if run.Session != 0 {
		body.SessionID = strconv.FormatUint(run.Session, 10)
	}
	return body
}

func (r *request) scheduleBody(s catalog.Schedule) client.Schedule {
	body := client.Schedule{
		ScheduleRequest: client.ScheduleRequest{
			Name: s.Name, Cron: s.Cron, TimeZone: s.TimeZone, Command: s.Command, Dir: s.Dir, Env: map[string]string{}, TimeoutSeconds: s.TimeoutSeconds,
		},
		CreatedAt: wireTime(s.CreatedAt), NextRunAt: wireTime(s.Next), Runs: []client.ScheduleRun{},
	}
	for _, variable := range r.shownList(s.Env) {
		name, value, _ := strings.Cut(variable, "=")
		body.Env[name] = value
	}
	for _, run := range s.Runs {
		body.Runs = append(body.Runs, runBody(run))
	}
	return body
}

func (d *door) addSchedule(r *request) error {
	var body client.ScheduleRequest
	if err := r.decode(&body); err != nil {
		return err
	}
	asked := catalog.Schedule{Name: body.Name, Cron: body.Cron, TimeZone: body.TimeZone, Command: body.Command, Dir: body.Dir, TimeoutSeconds: body.TimeoutSeconds}
	for _, name := range slices.Sorted(maps.Keys(body.Env)) {
		if err := sprite.CheckVariable(name, body.Env[name]); err != nil {
			return err
		}
		asked.Env = append(asked.Env, name+"="+body.Env[name])
	}
	added, err := d.Schedules.Add(r.Context(), r.sprite, asked)
	if err != nil {
		return err
	}
	return r.reply(http.StatusCreated, r.scheduleBody(added))
}

func (d *door) listSchedules(r *request) error {
	all, err := d.Schedules.List(r.Context(), r.sprite)
	if err != nil {
		return err
	}
	body := client.ScheduleList{Schedules: []client.Schedule{}}
	for _, s := range all {
		body.Schedules = append(body.Schedules, r.scheduleBody(s))
	}
	return r.reply(http.StatusOK, body)
}

func (d *door) getSchedule(r *request) error {
	found, err := d.Schedules.Get(r.Context(), r.sprite, r.PathValue("schedule"))
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, r.scheduleBody(found))
}

func (d *door) runSchedule(r *request) error {
	run, err := d.Schedules.RunNow(r.Context(), r.sprite, r.PathValue("schedule"))
	if err != nil {
		return err
	}
	return r.reply(http.StatusAccepted, runBody(run))
}
