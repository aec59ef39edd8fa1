package cli

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/hob/hob/client"
)

// answerTimeout bounds the wait for a response to begin. It is long because waking a sprite can mean booting it.
const answerTimeout = 5 * time.Minute

func newClient(serverURL, token string) (*client.Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = answerTimeout
	transport.MaxIdleConnsPerHost = parallelFiles + 1
	transport.DialContext = (&net.Dialer{Timeout: 15 * time.Second}).DialContext
	return client.New(client.Options{URL: serverURL, Token: token, HTTPClient: &http.Client{Transport: transport}})
}

// chosenServer returns the server named by HOB_URL or by the saved login, or nil if there is none.
func chosenServer() (*client.Client, error) {
	serverURL, token := strings.TrimSpace(os.Getenv("HOB_URL")), environmentToken()
	if _, err := newClient(serverURL, ""); serverURL != "" && err != nil {
		return nil, fmt.Errorf("HOB_URL: %w", err)
	} else if serverURL != "" && token != "" {
		return newClient(serverURL, token)
	}
	saved, err := loadLogin()
	switch {
	case err != nil:
		return nil, err
	case serverURL == "" && saved.URL == "":
		return nil, nil
	case serverURL == "" && token != "":
		return newClient(saved.URL, token)
	case serverURL == "" || sameServer(serverURL, saved.URL):
		return newClient(saved.URL, saved.Token)
	}
	// A token goes only to the server that it came with.
	if local, err := runningLocalServer(); err == nil && sameServer(serverURL, local.URL()) {
		return local, nil
	}
	return nil, fmt.Errorf("there is no token for HOB_URL: set HOB_TOKEN, or run `hob login %s`", serverURL)
}

func environmentToken() string { return strings.TrimSpace(os.Getenv("HOB_TOKEN")) }

func sameServer(a, b string) bool { return strings.TrimRight(a, "/") == strings.TrimRight(b, "/") }

// connect returns a client for the chosen server, or else for the local one, which it starts if need be.
func (a *app) connect(ctx context.Context) (_ *client.Client, err error) {
	if a.server, err = chosenServer(); a.server == nil && err == nil {
		a.server, err = a.ensureLocalServer(ctx)
	}
	return a.server, err
}

// connectWithoutStarting is connect for commands that only look.
func connectWithoutStarting() (*client.Client, error) {
	if c, err := chosenServer(); c != nil || err != nil {
		return c, err
	}
	return runningLocalServer()
}

// remote is one sprite on one server.
type remote struct {
	*client.Client
	sprite string
}

// connectTo settles which sprite is meant before it goes to the length of starting a server.
func (a *app) connectTo(ctx context.Context, named ...string) (remote, error) {
	sprite, err := a.chosenSprite(named...)
	if err != nil {
		return remote{}, err
	}
	c, err := a.connect(ctx)
	return remote{c, sprite}, err
}

func isLoopback(serverURL string) bool {
	u, err := url.Parse(serverURL)
	return err == nil && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
}
