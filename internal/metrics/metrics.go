// Package metrics keeps a server's figures for Prometheus. docs/monitoring.md lists them. Every label takes its values from
// a fixed set, and a scrape reads only the server's memory and the host's own counters.
package metrics

import (
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/hob/hob/internal/egress"
	"github.com/hob/hob/internal/gc"
	"github.com/hob/hob/internal/reqlog"
	"github.com/hob/hob/internal/sprite"
)

const maxScrapes = 8

var latencyBuckets = []float64{.001, .005, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}

// Metrics counts what happens. It is safe for concurrent use.
type Metrics struct {
	registry *prometheus.Registry

	requests, events, starts, storeRequests, storeBytes, egress, collections *prometheus.CounterVec
	responseTime, startTime, storeTime                                       *prometheus.HistogramVec
	collectedBytes                                                           prometheus.Counter
	collectedAt, keptBytes                                                   *prometheus.GaugeVec // absent until there is a figure
}

// New returns Metrics whose counters start at zero, since a rate misses the first increase of one that does not.
func New() *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(m.registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return add.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		return add.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: latencyBuckets}, labels)
	}
	gauge := func(name, help string) *prometheus.GaugeVec {
		return add.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, nil)
	}
	m.requests = counter("hob_http_requests_total", "HTTP requests that came to this node and whose answers have begun.", "door", "route", "status")
	m.responseTime = histogram("hob_http_response_seconds", "Time from a request to the start of its answer.", "door", "route")
	m.events = counter("hob_sprite_events_total", "What has happened to sprites on this node.", "event")
	m.starts = counter("hob_sprite_starts_total", "Tries to get a sprite running.", "from", "outcome")
	m.startTime = histogram("hob_sprite_start_seconds", "Time that a start which succeeded took.", "from")
	m.storeRequests = counter("hob_store_requests_total", "Calls on the store.", "operation", "outcome")
	m.storeTime = histogram("hob_store_request_seconds", "Time that a call on the store took, with its retries.", "operation")
	m.storeBytes = counter("hob_store_transferred_bytes_total", "Bytes of objects read from the store and written to it.", "direction")
	m.egress = counter("hob_egress_decisions_total", "Decisions about sprites' outbound traffic.", "kind", "verdict")
	m.collections = counter("hob_collections_total", "Collections of the store that this node has run.", "outcome")
	m.collectedBytes = counter("hob_collection_freed_bytes_total", "Bytes that this node's collections have freed.").WithLabelValues()
	m.collectedAt = gauge("hob_collection_last_success_timestamp_seconds", "When this node last finished a collection.")
	m.keptBytes = gauge("hob_collection_kept_bytes", "Bytes that this node's last collection left in the store.")

	for _, kind := range eventKinds {
		m.events.WithLabelValues(string(kind))
	}
	startAtZero(m.starts, []sprite.StartFrom{sprite.FromNew, sprite.FromCold, sprite.FromWarm}, sprite.Started, sprite.StartRefused, sprite.StartFailed)
	startAtZero(m.egress, []string{"dns", "flow", "request"}, "allowed", "denied")
	m.collections.WithLabelValues("ok")
	m.collections.WithLabelValues("failed")
	return m
}

func startAtZero[A, B ~string](counters *prometheus.CounterVec, firsts []A, seconds ...B) {
	for _, first := range firsts {
		for _, second := range seconds {
			counters.WithLabelValues(string(first), string(second))
		}
	}
}

// Handler serves the figures, with those that measure gives at each scrape. It is called once, and checks no token.
func (m *Metrics) Handler(measure func() Node, log *slog.Logger) http.Handler {
	m.registry.MustRegister(nodeCollector(measure))
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{
		MaxRequestsInFlight: maxScrapes, ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	})
}

// Answered counts a request.
func (m *Metrics) Answered(a reqlog.Answer) {
	status := strconv.Itoa(a.Status)
	if a.Door == reqlog.URL || a.Door == reqlog.Port { // a guest chooses it, from 900
		status = strconv.Itoa(min(a.Status/100, 5)) + "xx"
	}
	m.requests.WithLabelValues(string(a.Door), a.Route, status).Inc()
	m.responseTime.WithLabelValues(string(a.Door), a.Route).Observe(a.After.Seconds())
}

var eventKinds = []sprite.EventKind{
	sprite.Created, sprite.Running, sprite.Warm, sprite.Cold, sprite.Destroyed, sprite.Checkpointed, sprite.RestoredTo, sprite.TakenOver,
	sprite.Moved, sprite.Crashed, sprite.Rebooted, sprite.ProblemBegan, sprite.ProblemCleared, sprite.Dropped,
}

// Happened counts an event of the feed.
func (m *Metrics) Happened(e sprite.Event) { m.events.WithLabelValues(string(e.Kind)).Inc() }

// Started counts a try to get a sprite running.
func (m *Metrics) Started(from sprite.StartFrom, outcome sprite.StartOutcome, took time.Duration) {
	if m.starts.WithLabelValues(string(from), string(outcome)).Inc(); outcome == sprite.Started {
		m.startTime.WithLabelValues(string(from)).Observe(took.Seconds())
	}
}

// Judged counts a decision about outbound traffic.
func (m *Metrics) Judged(e egress.Event) {
	kind, verdict := "flow", "denied"
	if e.Connector != "" || e.Method != "" {
		kind = "request"
	} else if e.Protocol == "dns" {
		kind = "dns"
	}
	if e.Allowed {
		verdict = "allowed"
	}
	m.egress.WithLabelValues(kind, verdict).Inc()
}

// Collected counts a collection that has succeeded or failed.
func (m *Metrics) Collected(done gc.Collected, err error) {
	if err != nil {
		m.collections.WithLabelValues("failed").Inc()
		return
	}
	m.collections.WithLabelValues("ok").Inc()
	m.collectedBytes.Add(float64(max(0, done.FreedBytes)))
	m.collectedAt.WithLabelValues().SetToCurrentTime()
	m.keptBytes.WithLabelValues().Set(float64(done.KeptBytes))
}
