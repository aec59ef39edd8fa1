package e2b

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/hob/hob/internal/auth"
)

// An upload may pause for tarIdleLimit, and take tarLimit in all, which is when its clients give up.
const (
	tarIdleLimit = time.Minute
	tarLimit     = time.Hour
)

// offerUpload answers with a URL on the host that the client has just reached.
func (d *Door) offerUpload(r *request) error {
	ticket, present, err := d.Templates.Ticket(r.Context(), r.caller, r.PathValue("id"), r.PathValue("hash"))
	if err != nil {
		return buildRefusal(err)
	}
	link := url.URL{Scheme: "http", Host: r.Host, Path: r.URL.Path, RawQuery: "ticket=" + ticket}
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		link.Scheme = "https"
	}
	return r.reply(http.StatusCreated, map[string]any{"present": present, "url": link.String()})
}

// receiveUpload goes by the ticket alone, since clients send no key with the files.
func (d *Door) receiveUpload(w http.ResponseWriter, r *http.Request) {
	err := d.Templates.Receive(r.URL.Query().Get("ticket"), r.ContentLength, tarBody{r.Body, http.NewResponseController(w), time.Now().Add(tarLimit)})
	if err == nil {
		return
	} else if errors.Is(err, auth.ErrUnauthenticated) {
		defer d.Refusing(w, r)()
	}
	w.Header().Set("Connection", "close") // some of the body may be unread
	d.fail(w, r, buildRefusal(err))
}

// tarBody gives up on a client that stalls.
type tarBody struct {
	body    io.Reader
	control *http.ResponseController
	until   time.Time
}

func (b tarBody) Read(p []byte) (int, error) {
	_ = b.control.SetReadDeadline(time.Now().Add(min(tarIdleLimit, time.Until(b.until))))
	n, err := b.body.Read(p)
	if errors.Is(err, io.EOF) {
		_ = b.control.SetReadDeadline(time.Time{})
	} else if err != nil {
		err = refuse(http.StatusBadRequest, "the upload was cut off, paused for %v or took %v: %v", tarIdleLimit, tarLimit, err)
	}
	return n, err
}
