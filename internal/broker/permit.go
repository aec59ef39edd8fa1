package broker

import (
	"net/http"
	"slices"
	"strings"

	"github.com/hob/hob/internal/approval"
	"github.com/hob/hob/internal/connector"
	"github.com/hob/hob/internal/policy"
)

// judge applies the grant and the rules of each connector in the request.
func (x *exchange) judge(sprite policy.Subject) error {
	if x.protocol != nil && x.uses[0].connection.Access.Admits(sprite).Allow {
		if err := x.protocol.read(); err != nil {
			return err
		}
	}
	for _, u := range x.uses {
		ruling, err := x.rule(sprite, u, u.connection.Access)
		if err != nil {
			x.uses = []*use{u} // the log blames only this one
			return err
		}
		u.rule, u.needsAsking = ruling.Why, ruling.Ask
		if u.isBelowBase() || u.connection.Access.JudgesPaths() {
			x.to.path = withoutNeedlessEscapes(x.to.path) // as it was judged
		}
	}
	return nil
}

func (u *use) isBelowBase() bool { return u.host.BasePath != "" || u.host.In == connector.InPath }

func (x *exchange) rule(sprite policy.Subject, u *use, access policy.Access) (ruling policy.Ruling, err error) {
	name := u.connection.Name
	grant := access.Admits(sprite)
	if !grant.Allow {
		return ruling, forbid("this sprite may not use the connector %q: %s; its owner can grant it with `hob connector grant`", name, grant.Why)
	}
	if u.host.Plain && !x.caller.IsRouted(u.host.Name, u.host.Port) {
		return ruling, forbid("the connector %q would send its secret without TLS; give it an https URL, or start the server with --route %s:%d=HOST:PORT",
			name, u.host.Name, u.host.Port)
	}
	if x.protocol != nil {
		ruling = strictest(x.protocol.judge(access))
	} else {
		ruling = access.Judge(policy.Call{Methods: x.methods, Path: u.path, IsBelowBase: u.isBelowBase()})
	}
	if !ruling.Allow {
		return ruling, forbid("the connector %q refuses this request: %s; its owner can change its rules with `hob connector grant`", name, ruling.Why)
	}
	if ruling.Why == "" {
		ruling.Why = grant.Why
	}
	return ruling, nil
}

// authorize takes a request that the rules allow through all that remains before it may be sent.
func (x *exchange) authorize(sprite policy.Subject) error {
	if err := x.broker.rates.take(sprite, x.uses); err != nil {
		return err
	}
	if x.protocol == nil && x.judgesMethods() {
		if err := x.body.forbidOverrides(); err != nil {
			return err
		}
	}
	for _, u := range x.uses {
		if u.needsAsking {
			if err := x.ask(sprite, u); err != nil {
				return err
			}
		}
	}
	for _, u := range x.uses {
		var err error
		if u.secret, err = x.broker.opts.Connections.Secret(x.ctx, sprite.Org, u.connection.ID); err != nil {
			if revoked := x.recheck(); revoked != nil {
				return revoked
			}
			return refuse(http.StatusBadGateway, "credential_unavailable", "the connector %q has no working credential: %v", u.connection.Name, err)
		}
		x.broker.secrets.remember(u.connection.ID, u.secret)
	}
	return x.recheck() // a person or a refresh can take long
}

func (x *exchange) judgesMethods() bool {
	return slices.ContainsFunc(x.uses, func(u *use) bool { return u.connection.Access.JudgesMethods() })
}

func (x *exchange) ask(sprite policy.Subject, u *use) error {
	size := approval.MaxBody + 1
	if x.r.ProtoMajor == 1 {
		size = streamBuffer // that the caller has left shows only after the end of its body
	}
	start, err := x.body.peek(size)
	if err != nil {
		return err
	}
	x.silence.Stop() // the asker has a limit of its own
	defer x.progress()
	rule := u.rule
	if len(x.tools) > 0 { // which the start of a long body need not show
		rule += "; it calls " + strings.Join(x.tools, ", ")
	}
	// The method is "DELETE or GET" with an override, since the provider may heed either.
	verdict := x.broker.opts.Asker.Ask(x.ctx, approval.Request{
		Sprite: sprite, Connector: u.connection.Name, Rule: rule, Method: strings.Join(x.methods, " or "), Host: x.to.authority(),
		Path: x.pathWith(func(*use) string { return "***" }), Query: x.r.URL.RawQuery,
		Body: start[:min(len(start), approval.MaxBody)], BodyIsCut: len(start) > approval.MaxBody,
	})
	if !verdict.Allow {
		return refuse(http.StatusForbidden, "not_approved", "the connector %q needs a person to approve this request (%s): %s", u.connection.Name, u.rule, verdict.Why)
	}
	u.rule += ": " + verdict.Why
	return nil
}

// recheck judges the request again, by the sprite and the connectors as they are now.
func (x *exchange) recheck() error {
	sprite := x.caller.Subject()
	connections, _ := x.broker.opts.Connections.Connections(sprite.Org)
	for _, u := range x.uses {
		at := slices.IndexFunc(connections, func(c *connector.Connection) bool { return c.ID == u.connection.ID })
		if at < 0 || !slices.ContainsFunc(connections[at].Hosts, func(h connector.Host) bool {
			return h.Name == u.host.Name && h.Port == u.host.Port && h.Plain == u.host.Plain && h.BasePath == u.host.BasePath && h.Tail == u.host.Tail
		}) {
			return forbid("the connector %q was deleted or moved during the request", u.connection.Name)
		}
		if ruling, err := x.rule(sprite, u, connections[at].Access); err != nil {
			return err
		} else if ruling.Ask && !u.needsAsking {
			return forbid("the connector %q now needs approval for this request (%s); send it again", u.connection.Name, ruling.Why)
		}
	}
	return nil
}

// watch cuts the request when it is no longer allowed.
func (x *exchange) watch(spriteChanged, connectionsChanged <-chan struct{}) {
	for {
		select {
		case <-x.ctx.Done():
			return
		case <-spriteChanged:
		case <-connectionsChanged:
		}
		spriteChanged = x.caller.Changed()
		_, connectionsChanged = x.broker.opts.Connections.Connections(x.caller.Subject().Org)
		if err := x.recheck(); err != nil {
			x.cut(err)
			return
		}
	}
}
