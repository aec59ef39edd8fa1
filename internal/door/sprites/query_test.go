package sprites

import (
	"net/http"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hob/hob/internal/door/transfer"
	"github.com/hob/hob/internal/guest"
)

func execOf(raw string) (guest.Exec, error) {
	q, err := parseQuery(raw)
	if err != nil {
		return guest.Exec{}, err
	}
	return parseExec(q)
}

// wantClientError checks that err, if any, is blamed on the request.
func wantClientError(t *testing.T, err error) {
	t.Helper()
	if err == nil {
		return
	}
	if answer := translate(err); answer.status/100 != http.StatusBadRequest/100 || answer.message == "" {
		t.Fatalf("bad input was answered with %+v", answer)
	}
}

func TestExecDefaults(t *testing.T) {
	for raw, want := range map[string]guest.Exec{
		"":                                     {Rows: 24, Cols: 80, Linger: 10 * time.Second},
		"tty=true&rows=0&cols=":                {Rows: 24, Cols: 80, TTY: true, Stdin: true},
		"tty=True&stdin=false&rows=1&cols=999": {Rows: 1, Cols: 999, TTY: true},
		"detachable=true&cc=true&newer=%00":    {Rows: 24, Cols: 80},
		"max_run_after_disconnect=0":           {Rows: 24, Cols: 80},
		"tty=1&max_run_after_disconnect=2.5":   {Rows: 24, Cols: 80, TTY: true, Stdin: true, Linger: 2500 * time.Millisecond},
		"cmd=a;b&cmd=&cmd=%ff+c&path=p&dir=d&env=A==&env=B=": {
			Rows: 24, Cols: 80, Linger: 10 * time.Second, Argv: []string{"a;b", "", "\xff c"}, Path: "p", Dir: "d", Env: []string{"A==", "B="},
		},
	} {
		if got, err := execOf(raw); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v; want %+v", raw, got, err, want)
		}
	}
}

func TestFirstBadParameterIsReported(t *testing.T) {
	if _, err := execOf("tty=maybe&rows=tall"); err == nil || err.Error() != `tty is "maybe", and must be true or false` {
		t.Errorf("got %v", err)
	}
}

func FuzzExecQuery(f *testing.F) {
	for _, seed := range []string{"cmd=ls&cmd=-l&env=A=b&tty=true&rows=65535", "env==x", "dir=%00", "cols=65536", "%", "max_run_after_disconnect=9223372037"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		exec, err := execOf(raw)
		if wantClientError(t, err); err != nil {
			return
		}
		all := exec.Path + exec.Dir + strings.Join(exec.Argv, "") + strings.Join(exec.Env, "")
		if exec.Rows == 0 || exec.Cols == 0 || exec.Linger < 0 || strings.Contains(all, "\x00") {
			t.Errorf("accepted %+v", exec)
		}
		for _, variable := range exec.Env {
			if strings.Index(variable, "=") < 1 {
				t.Errorf("accepted the variable %q", variable)
			}
		}
	})
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{"0": 0, "0s": 0, "90": 90 * time.Second, "1m30s": 90 * time.Second, "0.25": 250 * time.Millisecond} {
		if got, ok := parseDuration(text); !ok || got != want {
			t.Errorf("%q: got %v, %v", text, got, ok)
		}
	}
	for _, text := range []string{"", "-1", "-1s", "NaN", "Inf", "1e300", "9223372037", "1d", "soon"} {
		if got, ok := parseDuration(text); ok {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestParseSignal(t *testing.T) {
	for text, want := range map[string]syscall.Signal{
		"TERM": 15, "SIGTERM": 15, "sigterm": 15, "Usr1": 10, "9": 9, "64": 64,
		"": 0, "SIG": 0, "0": 0, "-9": 0, "65": 0, "SIGSIGTERM": 0,
	} {
		if got, err := parseSignal(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestParseMode(t *testing.T) {
	for text, want := range map[string]uint32{"0": 0, "644": 0o644, "0644": 0o644, "0o755": 0o755, "7777": 0o7777} {
		if got, err := parseMode(text); err != nil || *got != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"8", "10000", "-1", "+x", "0x1ff", "0o"} {
		if _, err := parseMode(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestParseRange(t *testing.T) {
	for header, want := range map[string]*guest.Range{
		"bytes=0-0": {Length: 1}, "bytes=2-5": {Offset: 2, Length: 4}, "bytes=2-": {Offset: 2, Length: -1}, "bytes=-3": {Offset: -3, Length: -1},
		"": nil, "bytes=-": nil, "bytes=-0": nil, "bytes=5-2": nil, "bytes=0-1,3-4": nil, "lines=0-1": nil, "bytes=0-99999999999999999999": nil,
	} {
		if got := transfer.RangeOf(header); !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, want %+v", header, got, want)
		}
	}
}

func FuzzValues(f *testing.F) {
	for _, seed := range []string{"1m", "9223372036.854775", "SIGHUP", "0o644", "bytes=1-4611686018427387903"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if d, ok := parseDuration(text); ok && d < 0 {
			t.Errorf("the duration %v", d)
		}
		if sig, err := parseSignal(text); err == nil && (sig < 1 || sig > 64) {
			t.Errorf("the signal %d", sig)
		}
		if mode, _ := parseMode(text); mode != nil && *mode > 0o7777 {
			t.Errorf("the mode %o", *mode)
		}
		if span := transfer.RangeOf(text); span != nil && span.Length != -1 && (span.Length < 1 || span.Offset < 0 || span.Offset+span.Length < 0) {
			t.Errorf("the range %+v", span)
		}
	})
}
