package client

import (
	"context"
	"net/http"
	"time"
)

// DashboardCode signs one browser in to the dashboard.
type DashboardCode struct {
	Code      string    `json:"code"`
	ExpiresAt time.Time `json:"expires_at,omitzero"` // only in replies
}

// DashboardSession is what a browser gets for a code, and then sends in place of a token.
type DashboardSession struct {
	Session   string    `json:"session"`
	ExpiresAt time.Time `json:"expires_at"`
}

// DashboardLink returns a link that opens the dashboard once, with all that the client's token may do.
func (c *Client) DashboardLink(ctx context.Context) (Link, error) {
	made, err := call[DashboardCode](ctx, c, http.MethodPost, route{path: "/v1/dashboard/codes"}, nil)
	if err != nil {
		return Link{}, err
	}
	return Link{URL: c.URL() + "/dashboard/#code=" + made.Code, ExpiresAt: made.ExpiresAt}, nil
}
