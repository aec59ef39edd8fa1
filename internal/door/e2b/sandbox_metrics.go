package e2b

import (
	"cmp"
	"errors"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/hob/hob/internal/sandbox"
	"github.com/hob/hob/internal/sprite"
)

type metric struct {
	Timestamp     time.Time `json:"timestamp"`
	TimestampUnix int64     `json:"timestampUnix"`
	CPUCount      int       `json:"cpuCount"`
	CPUUsedPct    float64   `json:"cpuUsedPct"`
	MemUsed       uint64    `json:"memUsed"`
	MemTotal      uint64    `json:"memTotal"`
	MemCache      uint64    `json:"memCache"`
	DiskUsed      uint64    `json:"diskUsed"`
	DiskTotal     uint64    `json:"diskTotal"`
}

func metricOf(box sandbox.Sandbox, s sandbox.Sample) metric {
	return metric{
		Timestamp: s.At.Truncate(time.Second), TimestampUnix: s.At.Unix(), CPUCount: box.Shape.CPUs, CPUUsedPct: math.Round(s.CPUPercent*100) / 100,
		MemUsed: s.MemoryUsed, MemTotal: s.MemoryTotal, MemCache: s.MemoryCache, DiskUsed: s.DiskUsed, DiskTotal: s.DiskTotal,
	}
}

func (r *request) unixTime(name string, otherwise int64) (int64, error) {
	given := r.URL.Query().Get(name)
	if given == "" {
		return otherwise, nil
	}
	seconds, err := strconv.ParseInt(given, 10, 64)
	if err != nil {
		return 0, refuse(http.StatusBadRequest, "%s is %.80q, and must be whole seconds since 1970", name, given)
	}
	return seconds, nil
}

func (d *Door) metrics(r *request, box sandbox.Sandbox) error {
	start, startErr := r.unixTime("start", 0)
	end, endErr := r.unixTime("end", math.MaxInt64)
	if err := cmp.Or(startErr, endErr); err != nil {
		return err
	} else if start > end {
		return refuse(http.StatusBadRequest, "start is after end")
	}
	samples, err := d.Sandboxes.Metrics(r.Context(), box)
	if err != nil {
		return err
	}
	metrics := []metric{}
	for _, sample := range samples {
		if at := sample.At.Unix(); at >= start && at <= end {
			metrics = append(metrics, metricOf(box, sample))
		}
	}
	return r.reply(http.StatusOK, metrics)
}

// latestMetrics leaves out the sandboxes that have none.
func (d *Door) latestMetrics(r *request) error {
	ids := strings.Split(strings.Join(r.URL.Query()["sandbox_ids"], ","), ",")
	if ids[0] == "" || len(ids) > maxSandboxPage {
		return refuse(http.StatusBadRequest, "sandbox_ids must have 1 to %d ids, with commas between them", maxSandboxPage)
	}
	latest, others := map[string]metric{}, d.othersSamples(r.Context(), ids)
	for _, id := range ids {
		box, err := d.Sandboxes.Get(r.Context(), r.caller, id)
		if errors.Is(err, sprite.ErrNotFound) {
			continue
		} else if err != nil {
			return err
		}
		if samples, _ := d.Sandboxes.Metrics(r.Context(), box); len(samples) > 0 && samples[len(samples)-1].At.After(others[id].At) {
			latest[id] = metricOf(box, samples[len(samples)-1])
		} else if sample, ok := others[id]; ok {
			latest[id] = metricOf(box, sample)
		}
	}
	return r.reply(http.StatusOK, map[string]any{"sandboxes": latest})
}
