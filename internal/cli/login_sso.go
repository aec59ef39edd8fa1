package cli

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/hob/hob/client"
)

// signInBySSO takes the code on loopback, where no other machine can get it, and redeems it with a verifier that only
// this process has. A code that a person could be talked into typing elsewhere would have neither virtue.
func (a *app) signInBySSO(ctx context.Context, c *client.Client, org string) (token string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	verifier := oauth2.GenerateVerifier()
	req := client.LoginRequest{Organization: org, CodeChallenge: oauth2.S256ChallengeFromVerifier(verifier), Port: listener.Addr().(*net.TCPAddr).Port}
	asking, cancel := withCheckTimeout(ctx, c)
	defer cancel()
	begun, err := c.BeginLogin(asking, req)
	switch {
	case hasStatus(err, 401):
		return "", fmt.Errorf("%s is too old for single sign-on: upgrade it, or log in with a token", c.URL())
	case hasStatus(err, 404) && org == "":
		return "", fmt.Errorf("%w; -o names your organization", err)
	case err != nil:
		return "", err
	}
	a.note("Open this page, and sign in:\n\n%s\n", begun.URL)
	a.note("The last page must show the code %s.", begun.Confirmation)
	a.note("Waiting. If your browser is on another machine, paste here the address that it then fails to load.")
	answers := make(chan client.OAuthCallback, 1)
	defer serveRedirect(listener, req.CodeChallenge, answers)()
	go func() {
		if back, ok := a.readPasted(req.CodeChallenge, false); ok {
			offerCallback(answers, back)
		}
	}()
	select {
	case back := <-answers:
		asking, cancel := withCheckTimeout(ctx, c)
		defer cancel()
		made, err := c.FinishLogin(asking, client.LoginCode{Code: back.Code, CodeVerifier: verifier})
		if err == nil {
			a.note("The sign-in ends %s.", relativeTime(made.ExpiresAt))
		}
		return made.Token, err
	case <-time.After(signInLimit):
		return "", fmt.Errorf("no answer came in %.0f minutes; begin again", signInLimit.Minutes())
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func withCheckTimeout(ctx context.Context, c *client.Client) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, checkTimeout, fmt.Errorf("%s did not answer in %s", c.URL(), checkTimeout))
}

// endSSO revokes a saved login that came by single sign-on, since nobody else has that token.
func (a *app) endSSO(ctx context.Context, saved login) {
	parts := strings.Split(saved.Token, "/")
	if len(parts) != 4 || !strings.HasPrefix(parts[2], "sso-") {
		return
	}
	c, err := newClient(saved.URL, saved.Token)
	if err == nil {
		ctx, cancel := withCheckTimeout(ctx, c)
		defer cancel()
		err = c.RevokeToken(ctx, parts[2])
	}
	if err != nil && !hasStatus(err, 401) {
		a.note("Warning: the sign-in %s was not revoked, and works until it expires: %v", parts[2], err)
	}
}
