package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
)

// CreateToken mints a token. The result is the only place where its secret ever appears. If the server is too
// old to know one of the limits, the wider token that it made is revoked.
func (c *Client) CreateToken(ctx context.Context, req TokenRequest) (Token, error) {
	token, err := call[Token](ctx, c, http.MethodPost, route{path: "/v1/tokens"}, req)
	if err != nil || token.TokenLimits == req.TokenLimits && (req.Member == "" || token.Member != "") {
		return token, err
	}
	const tooOld = "the server is too old to limit a token in that way; upgrade it"
	if err := c.RevokeToken(ctx, token.ID); err != nil {
		return Token{}, fmt.Errorf("%s, and revoke the token %s that it made: %w", tooOld, token.ID, err)
	}
	return Token{}, errors.New(tooOld)
}

// Tokens lists the organization's tokens, without their secrets.
func (c *Client) Tokens(ctx context.Context) ([]Token, error) {
	list, err := call[TokenList](ctx, c, http.MethodGet, route{path: "/v1/tokens"}, nil)
	return list.Tokens, err
}

// RevokeToken ends the token with the given ID.
func (c *Client) RevokeToken(ctx context.Context, id string) error {
	return c.send(ctx, http.MethodDelete, route{path: "/v1/tokens"}.item("token id", id), nil, nil)
}
