package metrics

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/checkout"
	"github.com/hob/hob/internal/egress"
	"github.com/hob/hob/internal/gc"
	"github.com/hob/hob/internal/reqlog"
	"github.com/hob/hob/internal/sprite"
	"github.com/hob/hob/internal/store"
	"github.com/hob/hob/internal/store/storetest"
)

func scrape(m *Metrics, node Node) string {
	reply := httptest.NewRecorder()
	m.Handler(func() Node { return node }, slog.New(slog.DiscardHandler)).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return reply.Body.String()
}

// busy has had one of everything.
func busy(t *testing.T) (*Metrics, string) {
	m := New()
	m.Answered(reqlog.Answer{Door: reqlog.API, Route: "GET /v1/info", Status: http.StatusOK})
	m.Started(sprite.FromCold, sprite.Started, time.Second)
	m.Collected(gc.Collected{FreedBytes: 3, KeptBytes: 4}, nil)
	_, _, _ = m.Store(storetest.NewMemory()).Get(t.Context(), "absent")
	return m, scrape(m, Node{
		Sprites: sprite.Load{States: map[string]int{"running": 2}}, DataTotalBytes: 1,
		Fleet: &Fleet{Nodes: []client.Node{{State: client.NodeReady}, {State: client.NodeReady}, {State: client.NodeNoLease}}},
	})
}

func wantLines(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("there is no line %s", line)
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(checkout.Path(path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheOutputPassesTheLinter(t *testing.T) {
	_, text := busy(t)
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("%v: %+v", err, problems)
	}
	wantLines(t, text, `hob_fleet_nodes{state="ready"} 2`, `hob_fleet_nodes{state="no_lease"} 1`, `hob_fleet_nodes{state="refused"} 0`,
		`hob_sprite_starts_total{from="cold",outcome="failed"} 0`, `hob_sprite_start_seconds_sum{from="cold"} 1`, "hob_collection_kept_bytes 4")
}

func TestTheManualListsEveryMetric(t *testing.T) {
	m, _ := busy(t)
	families, err := m.registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	exposed, listed := map[string]string{}, map[string]string{}
	for _, family := range families {
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, label.GetName())
		}
		if strings.HasPrefix(family.GetName(), "hob_") {
			exposed[family.GetName()] = fmt.Sprint(strings.ToLower(family.GetType().String()), labels)
		}
	}
	manual := read(t, "docs/monitoring.md")
	for _, row := range regexp.MustCompile("(?m)^\\| `(hob_\\w+)` \\| (\\w+) \\|([^|]*)\\|").FindAllStringSubmatch(manual, -1) {
		listed[row[1]] = fmt.Sprint(row[2], slices.Sorted(slices.Values(regexp.MustCompile(`\w+`).FindAllString(row[3], -1))))
	}
	if diff := cmp.Diff(listed, exposed); diff != "" {
		t.Errorf("-docs/monitoring.md +exposed:\n%s", diff)
	}

	rules := read(t, "deploy/alerts.yml")
	for _, name := range regexp.MustCompile(`hob_\w+`).FindAllString(rules, -1) {
		if exposed[name] == "" {
			t.Errorf("an alert uses %s, which is not exposed", name)
		}
	}
	alerts := func(text string) []string {
		return slices.Sorted(slices.Values(regexp.MustCompile(`\bHob[A-Z]\w+`).FindAllString(text, -1)))
	}
	if diff := cmp.Diff(alerts(manual), alerts(rules)); diff != "" {
		t.Errorf("-docs/monitoring.md +deploy/alerts.yml:\n%s", diff)
	}
}

func TestTheAlertsFireWhenTheyShould(t *testing.T) {
	promtool := checkout.Path(".tools/promtool/usr/bin/promtool")
	if _, err := os.Stat(promtool); err != nil {
		promtool = "promtool"
	}
	if out, err := exec.CommandContext(t.Context(), promtool, "test", "rules", "testdata/alerts_test.yml").CombinedOutput(); err != nil {
		t.Errorf("%v (`scripts/setup-tools promtool` installs it):\n%s", err, out)
	}
}

func TestAGuestCannotAddSeries(t *testing.T) {
	m := New()
	for status := 200; status < 1000; status++ {
		m.Answered(reqlog.Answer{Door: reqlog.URL, Status: status})
		m.Judged(egress.Event{Protocol: fmt.Sprint("guest", status), Host: fmt.Sprint("guest", status), Connector: strings.Repeat("guest", status%2)})
	}
	text := scrape(m, Node{})
	if count := strings.Count(text, "\nhob_http_requests_total{"); count != 4 || strings.Contains(text, `"guest`) || strings.Contains(text, "hob_fleet") {
		t.Errorf("there are %d series of requests:\n%s", count, text)
	}
	wantLines(t, text, `hob_egress_decisions_total{kind="flow",verdict="denied"} 400`, `hob_egress_decisions_total{kind="request",verdict="denied"} 400`)
}

func TestACountedStoreIsAStore(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return New().Store(storetest.NewMemory()) })
	plain := New().Store(struct{ store.Store }{storetest.NewMemory()})
	if err := store.DeleteIf(t.Context(), plain, "key", "1"); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("a guarded delete on a store that has none: %v", err)
	}
}

func TestCallsOnTheStoreAreCountedByOutcome(t *testing.T) {
	m, ctx := New(), t.Context()
	objects := m.Store(storetest.NewMemory())
	for _, key := range []string{"a", "a", "b", "../bad"} {
		_, _ = objects.Put(ctx, key, []byte("12345"), store.Condition{Absent: true})
	}
	_, _ = objects.GetRange(ctx, "a", 1, 3)
	_, _, _ = objects.Get(ctx, "absent")
	for range objects.List(ctx, "", "") {
		break
	}
	wantLines(t, scrape(m, Node{}),
		`hob_store_requests_total{operation="put",outcome="ok"} 2`, `hob_store_requests_total{operation="put",outcome="conflict"} 1`,
		`hob_store_requests_total{operation="put",outcome="error"} 1`, `hob_store_requests_total{operation="get",outcome="not_found"} 1`,
		`hob_store_requests_total{operation="list",outcome="ok"} 1`, `hob_store_request_seconds_count{operation="put"} 4`,
		`hob_store_transferred_bytes_total{direction="written"} 10`, `hob_store_transferred_bytes_total{direction="read"} 3`)
}
