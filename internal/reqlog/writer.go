package reqlog

import (
	"bufio"
	"io"
	"net"
	"net/http"
)

// Watch returns w, with all that it can do, and calls begin once, just before the answer to r begins.
func Watch(w http.ResponseWriter, r *http.Request, begin func(status int)) http.ResponseWriter {
	return &watchedWriter{ResponseWriter: w, tell: begin, upgrades: r.Header.Get("Upgrade") != ""}
}

type watchedWriter struct {
	http.ResponseWriter
	tell               func(status int)
	upgrades, hasBegun bool
}

func (w *watchedWriter) begin(status int) {
	if !w.hasBegun {
		w.hasBegun = true
		w.tell(status)
	}
}

func (w *watchedWriter) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.begin(status)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	w.begin(http.StatusOK)
	return w.ResponseWriter.Write(p)
}

// ReadFrom keeps net/http's own way of copying. A source that fails at once leaves the status open.
func (w *watchedWriter) ReadFrom(source io.Reader) (int64, error) {
	if !w.hasBegun {
		source = opening{source, w}
	}
	return io.Copy(w.ResponseWriter, source)
}

// opening begins an answer with the first bytes that it reads.
type opening struct {
	source io.Reader
	w      *watchedWriter
}

func (o opening) Read(p []byte) (int, error) {
	n, err := o.source.Read(p)
	if n > 0 {
		o.w.begin(http.StatusOK)
	}
	return n, err
}

func (w *watchedWriter) FlushError() error {
	w.begin(http.StatusOK)
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *watchedWriter) Flush() { _ = w.FlushError() }

func (w *watchedWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil && w.upgrades {
		w.begin(http.StatusSwitchingProtocols)
	} else if err == nil {
		w.begin(http.StatusOK)
	}
	return conn, buffered, err
}

func (w *watchedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
