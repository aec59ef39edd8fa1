package sprites

import (
	"math"
	"net/http"
	"time"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/vitals"
)

func (d *door) stats(r *request) error {
	since := r.query.moment("since")
	if r.query.err != nil {
		return r.query.err
	}
	info, err := d.Sprites.Get(r.Context(), r.sprite)
	if err != nil {
		return err
	}
	rounded := func(value float32) float64 { return math.Round(float64(value)*1000) / 1000 }
	body := client.Stats{IntervalSeconds: vitals.Every.Seconds(), Samples: []client.StatsSample{}}
	for _, s := range d.Vitals.Of(info.ID, since) {
		body.Samples = append(body.Samples, client.StatsSample{
			Time: time.UnixMilli(s.UnixMilli).UTC(), Cores: rounded(s.Cores), MemoryBytes: s.MemoryBytes,
			UnsyncedBytes: s.UnsyncedBytes, UnsyncedSeconds: rounded(s.UnsyncedSeconds),
		})
	}
	return r.reply(http.StatusOK, body)
}
