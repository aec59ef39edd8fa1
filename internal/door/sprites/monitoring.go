package sprites

import (
	"net/http"
	"time"

	"github.com/hob/hob/internal/door/sprites/openapi"
	"github.com/hob/hob/internal/policy"
)

// scrapeLimit keeps a scraper that has stalled from holding one of the few places.
const scrapeLimit = 30 * time.Second

func (d *door) monitoringRoutes() {
	d.route(policy.ToMonitor, "GET", "/metrics", func(r *request) error {
		_ = http.NewResponseController(r.w).SetWriteDeadline(time.Now().Add(scrapeLimit))
		d.Metrics.ServeHTTP(r.w, r.Request)
		return nil
	})
	d.route(policy.ToRead, "GET", "/v1/openapi.json", func(r *request) error {
		r.w.Header().Set("Content-Type", "application/json")
		_, _ = r.w.Write(openapi.Document()) // a client that has left needs no answer
		return nil
	})
}
