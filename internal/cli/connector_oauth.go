package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/hob/hob/client"
)

// signInLimit is how long a server remembers a sign-in.
const signInLimit = 15 * time.Minute

// signInFlags obtain a secret through a person's browser.
type signInFlags struct {
	oauth, device     bool
	app               client.OAuthApp
	appSecret         secretSource
	scopes, addScopes []string
	redirect          string
}

func (f *signInFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.oauth, "oauth", false, "sign in with a browser")
	flags.BoolVar(&f.device, "device", false, "sign in by entering a code on any device")
	flags.StringSliceVar(&f.scopes, "scope", nil, "ask for these `scopes`, in place of the usual ones")
	flags.StringSliceVar(&f.addScopes, "add-scope", nil, "ask for these `scopes` too")
	flags.StringVar(&f.redirect, "redirect-uri", "", "the `URL` that the provider returns to; hob listens there if it is http on loopback")
	flags.StringVar(&f.app.ClientID, "client-id", "", "the `id` of your OAuth app, which the server then remembers")
	f.appSecret.register(flags, "client-secret-", "the app's secret")
	flags.StringVar(&f.app.AuthorizeURL, "authorize-url", "", "oauth2: the `URL` of the authorization endpoint")
	flags.StringVar(&f.app.TokenURL, "token-url", "", "oauth2: the `URL` of the token endpoint")
	flags.StringVar(&f.app.DeviceURL, "device-url", "", "oauth2: the `URL` of the device authorization endpoint")
	flags.BoolVar(&f.app.SecretInBody, "client-secret-in-body", false, "oauth2: send the app's secret as a form field, not with HTTP Basic")
}

func (f *signInFlags) namesApp() bool { return f.app != client.OAuthApp{} || f.appSecret.isGiven() }

func (f *signInFlags) isGiven() bool {
	return f.oauth || f.device || f.namesApp() || len(f.scopes)+len(f.addScopes) > 0 || f.redirect != ""
}

func (a *app) signInTo(ctx context.Context, c *client.Client, p client.Provider, f *signInFlags, req client.AuthorizeRequest) (none client.Connector, err error) {
	if !slices.Contains(p.Methods, client.ConnectByOAuth) {
		return none, usageError("%s has no sign-in, and takes a key: %s", p.ID, p.Setup)
	}
	req.Scopes, req.AddScopes = strings.Join(f.scopes, ","), strings.Join(f.addScopes, ",")
	if f.namesApp() {
		req.App = new(f.app)
	}
	if f.appSecret.isGiven() {
		if req.App.ClientSecret, err = a.readSecret(&f.appSecret, "Client secret"); err != nil {
			return none, err
		}
	}
	if !f.device {
		req.RedirectURI = cmp.Or(f.redirect, p.RedirectURI)
		return a.signInByRedirect(ctx, c, p, req)
	}
	begun, err := c.AuthorizeDevice(ctx, p.ID, req)
	if err != nil {
		return none, err
	}
	a.note("Open %s and enter the code %s", begun.VerificationURI, begun.UserCode)
	return c.AwaitDeviceAuthorization(ctx, p.ID, begun.State)
}

func (a *app) signInByRedirect(ctx context.Context, c *client.Client, p client.Provider, req client.AuthorizeRequest) (none client.Connector, err error) {
	listener, err := listenForRedirect(&req.RedirectURI)
	if err != nil {
		return none, err
	} else if listener != nil {
		defer listener.Close()
	}
	begun, err := c.Authorize(ctx, p.ID, req)
	if err != nil {
		return none, err
	}
	a.note("Open this page, and allow access:\n\n%s\n", begun.AuthorizeURL)
	answers, inputEnded := make(chan client.OAuthCallback, 1), make(chan struct{})
	switch {
	case listener != nil:
		a.note("Waiting. If your browser is on another machine, paste here the address that it then fails to load.")
		defer serveRedirect(listener, begun.State, answers)()
	case req.RedirectURI != "":
		a.note("Then paste here the address that your browser goes to. The page itself need not load.")
	default:
		a.note("Then paste here the code that %s shows.", p.DisplayName)
	}
	go func() {
		if back, ok := a.readPasted(begun.State, req.RedirectURI == ""); ok {
			offerCallback(answers, back)
		} else if listener == nil {
			close(inputEnded)
		}
	}()
	select {
	case back := <-answers:
		return c.FinishAuthorization(ctx, p.ID, back)
	case <-inputEnded:
		return none, errors.New("nothing was pasted, so nothing was connected")
	case <-time.After(signInLimit):
		return none, fmt.Errorf("no answer came in %.0f minutes; begin again", signInLimit.Minutes())
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// listenForRedirect returns nil unless the URI is plain HTTP on loopback. It replaces port 0 by the one that it got.
func listenForRedirect(uri *string) (net.Listener, error) {
	u, err := url.Parse(*uri)
	if err != nil {
		return nil, usageError("--redirect-uri is not a URL; write it like http://127.0.0.1:8976/callback")
	}
	host := map[string]string{"localhost": "127.0.0.1", "127.0.0.1": "127.0.0.1", "::1": "::1"}[u.Hostname()]
	if u.Scheme != "http" || host == "" {
		return nil, nil
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, cmp.Or(u.Port(), "80")))
	if err != nil {
		return nil, fmt.Errorf("%w; choose another port with --redirect-uri", err)
	}
	if u.Port() == "0" {
		_, port, _ := net.SplitHostPort(listener.Addr().String())
		u.Host = net.JoinHostPort(u.Hostname(), port)
		*uri = u.String()
	}
	return listener, nil
}

// serveRedirect passes on the first answer that has the state. Any page in the browser could send others.
func serveRedirect(listener net.Listener, state string, answers chan<- client.OAuthCallback) (stop func()) {
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		back := callbackIn(r.URL.Query())
		if back.State != state {
			http.Error(w, "This is not the answer to the sign-in that hob is waiting for.", http.StatusBadRequest)
			return
		}
		const page = "hob has the answer. Close this page, and see your terminal.\n"
		w.Header().Set("Content-Length", fmt.Sprint(len(page)))
		fmt.Fprint(w, page)
		_ = http.NewResponseController(w).Flush() // before the command can end
		offerCallback(answers, back)
	})}
	go server.Serve(listener) //nolint:errcheck // it ends when it is closed
	return func() { server.Close() }
}

func offerCallback(answers chan<- client.OAuthCallback, back client.OAuthCallback) {
	select {
	case answers <- back:
	default:
	}
}

// callbackIn takes an answer with no code as a denial, since not every provider says so.
func callbackIn(query url.Values) client.OAuthCallback {
	back := client.OAuthCallback{State: query.Get("state"), Code: cmp.Or(query.Get("code"), query.Get("payload")), Error: query.Get("error"), Issuer: query.Get("iss")}
	if back.Code == "" {
		back.Error = cmp.Or(back.Error, "access_denied")
	}
	return back
}

// readPasted reads until it has the address that the browser went to or, if wantsCode, a bare code.
func (a *app) readPasted(state string, wantsCode bool) (client.OAuthCallback, bool) {
	lines, code := bufio.NewScanner(a.stdin), ""
	for lines.Scan() {
		line := strings.Trim(lines.Text(), " \t\r\"'<>")
		_, query, _ := strings.Cut(line, "?")
		query, _, _ = strings.Cut(query, "#")
		values, _ := url.ParseQuery(query)
		switch back := callbackIn(values); {
		case wantsCode:
			// Discourse may show its base64 on several lines, the last of which is padded.
			if code += line; code != "" && (line == "" || strings.HasSuffix(line, "=")) {
				return client.OAuthCallback{State: state, Code: code}, true
			}
		case back.State == state && !values.Has("client_id"):
			return back, true
		case line != "":
			a.note("That is not the answer to this sign-in. Paste the whole address that your browser went to after you answered.")
		}
	}
	return client.OAuthCallback{State: state, Code: code}, code != ""
}
