package sprites

import (
	"cmp"
	"context"
	"encoding/base64"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sprite"
	"github.com/hob/hob/internal/vm"
)

const (
	defaultPage = 50
	maxPage     = 500
	checkLimit  = 5 * time.Second
)

// wireTime is a time that every SDK can read: some accept only 0, 3 or 6 fractional digits, and Go drops trailing zeros.
func wireTime(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }

func statusOf(info sprite.Info) string {
	if info.Running {
		return client.StatusRunning
	} else if info.Warm {
		return client.StatusWarm
	}
	return client.StatusCold
}

func (d *door) spriteBody(r *request, info sprite.Info) client.Sprite {
	config := func(shape vm.Shape, diskBytes int64) client.Config {
		return client.Config{CPUs: shape.CPUs, RAMMB: shape.MemoryMB, StorageGB: int(diskBytes >> 30), Region: info.Region}
	}
	body := client.Sprite{
		ID: info.ID, Name: info.Name, Organization: info.Org, OrgSlug: info.Org, Status: statusOf(info),
		URL: d.URL(sprite.Ref{Org: info.Org, Name: info.Name}), Owner: d.ownerBody(info.Org, info.Owner), URLSettings: urlSettings(info.Settings),
		Labels: append([]string{}, info.Labels...), Environment: r.shown(info.Environment),
		CreatedAt: wireTime(info.CreatedAt), UpdatedAt: wireTime(info.UpdatedAt), LastRunningAt: wireTime(info.LastRunningAt),
		EnvironmentVersion: info.Image.Build, Host: info.Host, Image: info.Image.Name, PrimaryRegion: info.Region,
		Disk: client.Disk{
			UsedBytes: info.Disk.UsedBytes, UnsyncedBytes: info.Disk.UnsyncedBytes,
			UnsyncedSeconds: math.Round(info.Disk.UnsyncedFor.Seconds()*1000) / 1000,
		},
		AwakeBecause: append([]string{}, info.AwakeBecause...), Problem: info.Problem, Config: config(info.Shape, info.DiskBytes), Stale: info.Stale,
		Protected: info.Protected, SyncWrites: info.SyncWrites, AutoCheckpoints: info.Automatic, KeepCheckpoints: info.KeepCheckpoints,
		Sleep: cmp.Or(info.Sleep, client.SleepAuto), IdleSeconds: info.Idle.Seconds(), LastWarmingAt: wireTime(info.LastWarmingAt),
	}
	body.ExpiresAt, body.DeleteAfterIdleSeconds, body.DeletesAt = wireTime(info.ExpiresAt), info.DeleteAfterIdleSeconds, wireTime(info.Deadline())
	body.UnvouchedLabels, body.NamedWithin = info.UnvouchedLabels, info.NamedWithin
	describeResources(&body, info)
	body.Volumes, body.Sandbox = attachmentsOf(info), sandboxBody(info.Settings)
	if info.Memory != nil && !info.Running {
		body.MemoryBytes = info.Memory.UsedBytes
	}
	if info.RunningShape != (vm.Shape{}) && (info.RunningShape != info.Shape || info.RunningDiskBytes < info.DiskBytes) {
		body.RunningConfig = new(config(info.RunningShape, info.RunningDiskBytes))
	}
	return body
}

func (d *door) replySprite(r *request, status int, info sprite.Info, err error) error {
	if err != nil {
		return err
	}
	return r.reply(status, d.spriteBody(r, info))
}

func applySafeguards(s *sprite.Settings, asked client.Safeguards) {
	s.Protected, s.SyncWrites = *cmp.Or(asked.Protected, &s.Protected), *cmp.Or(asked.SyncWrites, &s.SyncWrites)
	s.KeepCheckpoints, s.AutoCheckpoints = *cmp.Or(asked.KeepCheckpoints, &s.KeepCheckpoints), cmp.Or(asked.AutoCheckpoints, s.AutoCheckpoints)
}

func (d *door) create(r *request) error {
	var body client.CreateRequest
	network, err := r.decodeWithNetwork(&body)
	if err != nil {
		return err
	}
	if body.Name == "" {
		return badRequest(`the body must give a name, such as {"name":"web-1"}`)
	}
	if err := cmp.Or(sprite.CheckName(body.Name), r.mayUse(body.Name), checkTimers(body.TimerSettings)); err != nil {
		return err
	}
	if body.Runtime != "default" {
		body.Image = cmp.Or(body.Image, body.Runtime)
	}
	settings := sprite.Settings{
		Org: r.caller.Org, Name: body.Name, Labels: body.Labels, Environment: body.Environment,
		CPUs: body.Config.CPUs, MemoryMB: body.Config.RAMMB, Region: body.Config.Region, DiskGB: body.Config.StorageGB,
		Image: catalog.ImageRef{Name: body.Image}, Network: network,
	}
	applyTimers(&settings, body.TimerSettings)
	applyURL(&settings, body.URLSettings)
	applySafeguards(&settings, body.Safeguards)
	applySleep(&settings, body.SleepSettings)
	settings.CPUQuota = *cmp.Or(body.CPUQuota, new(float64))
	info, err := d.Images.Create(r.Context(), r.caller, settings, body.WaitForCapacity)
	return d.replySprite(r, http.StatusCreated, info, err)
}

func (d *door) get(r *request) error {
	info, err := d.Sprites.Get(r.Context(), r.sprite)
	return d.replySprite(r, http.StatusOK, info, err)
}

func (d *door) update(r *request) error {
	var body client.UpdateRequest
	if err := r.decodeWithoutNetwork(&body); err != nil {
		return err
	}
	if err := checkTimers(body.TimerSettings); err != nil {
		return err
	}
	if body.Vouch && r.caller.IsConfined() {
		return refuse(http.StatusForbidden, "forbidden", "a token with a prefix, a sprite or a label cannot vouch for a sprite's name and labels; use one without")
	}
	info, err := d.Sprites.Update(r.Context(), r.sprite, func(s *sprite.Settings) {
		applyURL(s, body.URLSettings)
		s.CPUs, s.MemoryMB = cmp.Or(body.Config.CPUs, s.CPUs), cmp.Or(body.Config.RAMMB, s.MemoryMB)
		s.Region, s.DiskGB = cmp.Or(body.Config.Region, s.Region), cmp.Or(body.Config.StorageGB, s.DiskGB)
		applyTimers(s, body.TimerSettings)
		applySafeguards(s, body.Safeguards)
		applySleep(s, body.SleepSettings)
		s.CPUQuota = *cmp.Or(body.CPUQuota, &s.CPUQuota)
		if body.ClearLabels || body.Labels != nil {
			s.Labels = body.Labels
		}
		if body.Vouch {
			sprite.Vouch(s)
		}
		if body.Environment != nil {
			s.Environment = body.Environment
		}
	})
	return d.replySprite(r, http.StatusOK, info, err)
}

func (d *door) delete(r *request) error {
	purge := r.query.flag("purge", false)
	if r.query.err != nil {
		return r.query.err
	}
	return r.replyDone(d.Sprites.Delete(r.Context(), r.sprite, purge))
}

func (d *door) restart(r *request) error {
	info, err := d.Sprites.Restart(r.Context(), r.sprite)
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, client.RestartResult{SpriteName: info.Name, MachineID: info.ID, Message: "Sprite restarted", Problem: info.Problem})
}

// check asks a running sprite's agent for a sign of life. It leaves a cold sprite cold.
func (d *door) check(r *request) error {
	began := time.Now()
	info, err := d.Sprites.Get(r.Context(), r.sprite)
	if err != nil {
		return err
	}
	result := client.CheckResult{SpriteName: info.Name, SpriteID: info.ID, Status: "healthy", Reason: info.Problem}
	if info.Running {
		ctx, cancel := context.WithTimeout(r.Context(), checkLimit)
		defer cancel()
		if d.Sprites.Ping(ctx, r.sprite) != nil {
			result.Reason = cmp.Or(result.Reason, "it did not answer within "+checkLimit.String())
		}
	}
	if result.Reason != "" {
		result.Status = "unhealthy"
	}
	result.CheckedAt, result.Elapsed = wireTime(time.Now()), time.Since(began).Seconds()
	return r.reply(http.StatusOK, result)
}

func orgBody(name string, page sprite.Page) client.Org {
	return client.Org{Name: name, Running: page.Running, Warm: page.Warm, Cold: page.Cold, RunningLimit: page.RunningLimit, WarmLimit: page.WarmLimit}
}

func (d *door) list(r *request) error {
	if accept := r.Header.Get("Accept"); strings.Contains(accept, "application/x-ndjson") && !strings.Contains(accept, "application/json") {
		return d.watchList(r)
	}
	limit := parameter(r.query, "max_results", defaultPage, "a whole number", func(text string) (int, bool) {
		n, err := strconv.Atoi(text)
		if n <= 0 {
			n = defaultPage
		}
		return min(n, maxPage), err == nil || n > maxPage
	})
	after := parameter(r.query, "continuation_token", "", "the next_continuation_token of an earlier page", func(text string) (string, bool) {
		name, err := base64.RawURLEncoding.DecodeString(text)
		return string(name), err == nil && sprite.CheckName(string(name)) == nil
	})
	labelled, readPage := r.labelFilter(), d.storedPage
	if r.query.flag("awake", false) {
		readPage = d.awakePage
	}
	if r.query.err != nil {
		return r.query.err
	}
	prefix, visible := r.visiblePrefix()
	page, err := readPage(r, prefix, after, limit)
	if err != nil {
		return err
	}
	org := orgBody(r.caller.Org, page)
	body := client.SpriteList{Sprites: []client.Sprite{}, Org: org, Organization: org, Stale: page.Stale}
	if visible {
		for _, info := range page.Sprites {
			if labelled(info.Settings) {
				body.Sprites = append(body.Sprites, d.spriteBody(r, info))
			}
		}
		if body.HasMore = page.More; page.More {
			body.NextContinuationToken = new(base64.RawURLEncoding.EncodeToString([]byte(page.Sprites[len(page.Sprites)-1].Name)))
		}
	}
	return r.reply(http.StatusOK, body)
}
