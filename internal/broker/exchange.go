package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/hob/hob/internal/egress"
	"github.com/hob/hob/internal/policy"
)

// exchange is one request and its reply.
type exchange struct {
	*machine
	w       http.ResponseWriter
	r       *http.Request
	control *http.ResponseController
	body    *requestBody
	ctx     context.Context
	cut     context.CancelCauseFunc
	silence *time.Timer

	to       destination
	via      *http.Transport
	methods  []string // the request's own, and then its overrides
	uses     []*use
	masks    masks
	injected injected
	wasSent  bool

	isByGateway bool
	protocol    protocol // nil for most providers
	tools       []string // of an MCP server, which it calls

	mu                        sync.Mutex
	hasReplied, isCut, isOver bool
}

func (m *machine) serve(flow egress.Flow, w http.ResponseWriter, r *http.Request) {
	defer m.exchanges.Add(-1)
	if m.exchanges.Add(1) > m.broker.limits.exchanges {
		panic(http.ErrAbortHandler) // even a refusal would be kept until the guest read it
	}
	x := &exchange{machine: m, w: w, r: r, control: http.NewResponseController(w)}
	x.to = destination{host: flow.Host, port: flow.Port, isPlain: !flow.TLS, path: r.URL.EscapedPath()}
	if x.via = m.transport; r.ProtoMajor == 2 && !flow.TLS && flow.Host != policy.GatewayName {
		x.via = m.cleartext2
	}
	x.body = newRequestBody(x)
	x.ctx, x.cut = context.WithCancelCause(r.Context())
	defer x.cut(nil)
	x.silence = time.AfterFunc(m.broker.limits.silence, func() {
		x.cut(refuse(http.StatusGatewayTimeout, "timeout", "nothing was sent either way for %v", m.broker.limits.silence))
	})
	defer x.silence.Stop()
	defer context.AfterFunc(x.ctx, x.interrupt)()

	err := x.run()
	if cause := context.Cause(x.ctx); err != nil && cause != nil {
		err = cause
	}
	x.finish(err)
}

func (x *exchange) run() error {
	defer x.requests.Add(-1)
	if limit := x.broker.limits.requests; x.requests.Add(1) > limit {
		return tooMany(time.Second, "the sprite has %d requests to connectors under way; wait for some to end", limit)
	}
	if err := x.checkTarget(); err != nil {
		return err
	}
	// The channels come first, so that no change falls between a decision and the watch on it.
	spriteChanged := x.caller.Changed()
	sprite := x.caller.Subject()
	connections, connectionsChanged := x.broker.opts.Connections.Connections(sprite.Org)

	var err error
	switch {
	case x.to.host != policy.GatewayName:
		err = x.chooseByHost(sprite, connections)
	case x.to.path == gatewayPrefix+"list":
		return x.list(sprite)
	default:
		err = x.chooseByGateway(sprite, connections)
	}
	if err != nil {
		return err
	}
	if x.chooseProtocol(); len(x.uses) > 0 {
		if err := x.judge(sprite); err != nil {
			return err
		}
		go x.watch(spriteChanged, connectionsChanged)
		if err := x.authorize(sprite); err != nil {
			return err
		}
	}
	x.masks = x.masksFor(sprite.Org, connections)
	if x.protocol != nil {
		return x.protocol.forward()
	}
	if err := x.prepareInjection(sprite.Org); err != nil {
		return err
	}
	return x.forward()
}

func (x *exchange) list(sprite policy.Subject) error {
	if x.r.Method != http.MethodGet && x.r.Method != http.MethodHead {
		x.w.Header().Set("Allow", "GET, HEAD")
		return refuse(http.StatusMethodNotAllowed, "method_not_allowed", "the list of connectors takes only GET")
	}
	x.beginReply()
	x.broker.opts.List(sprite, x.w, x.r)
	_ = x.control.Flush()
	return nil
}

func (x *exchange) progress() { x.silence.Reset(x.broker.limits.silence) }

// interrupt ends any wait for the guest. It leaves a reply that has not begun free to say why.
func (x *exchange) interrupt() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.isOver {
		return
	}
	x.isCut = true
	_ = x.control.SetReadDeadline(time.Now())
	if x.hasReplied {
		_ = x.control.SetWriteDeadline(time.Now())
	}
}

// beginReply comes before the final headers are written.
func (x *exchange) beginReply() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.hasReplied = true
	if x.r.ProtoMajor == 1 && (x.isCut || !x.body.hasEnded.Load()) {
		// Otherwise the server would swallow the rest of the body before it sent the reply.
		_ = x.control.EnableFullDuplex()
		x.w.Header().Set("Connection", "close")
	}
}

func (x *exchange) finish(err error) {
	x.mu.Lock()
	x.isOver = true
	isBroken := x.hasReplied && (err != nil || x.isCut)
	x.mu.Unlock()
	if isBroken {
		if why := (*refusal)(nil); errors.As(err, &why) {
			x.record(false, 0, "cut short: "+why.message)
		}
		panic(http.ErrAbortHandler) // the guest must not take a part for the whole
	}
	_ = x.control.SetWriteDeadline(time.Now().Add(x.broker.limits.head))
	if err != nil {
		x.refuse(err)
	}
	if x.r.ProtoMajor == 1 && !x.body.hasEnded.Load() {
		x.linger()
	}
}

// linger discards the rest of a body that has been answered, since some clients read nothing until they have sent it all.
func (x *exchange) linger() {
	limits := x.broker.limits
	x.cut(nil) // so that the provider gets nothing from after a gap
	_ = x.control.Flush()
	defer x.r.Body.Close()                              // here, since the server would do it with no deadline
	isWhole := x.w.Header().Get("Content-Length") != "" // any other reply ends only after this
	for began := time.Now(); ; {
		_ = x.control.SetReadDeadline(time.Now().Add(limits.linger))
		if !isWhole || time.Since(began) > limits.head {
			return
		} else if _, err := io.CopyN(io.Discard, x.r.Body, copySize); err != nil {
			return
		}
	}
}

// record logs a request once for each connector in it. An empty why stands for the rule that allowed it.
func (x *exchange) record(isAllowed bool, status int, why string) {
	event := egress.Event{
		Time: time.Now(), Protocol: "http", Host: x.to.host, Port: x.to.port, Allowed: isAllowed, Closed: !isAllowed, Rule: why,
		Method: fmt.Sprintf("%.40s", x.r.Method), Path: fmt.Sprintf("%.1024s", x.pathWith(func(*use) string { return "***" })), Status: status,
		Tool: fmt.Sprintf("%.1024s", strings.Join(x.tools, ",")),
	}
	if len(x.uses) == 0 && !isAllowed {
		x.caller.Record(event)
	} else if x.injected.pattern != "" && isAllowed {
		own := event
		own.Rule = cmp.Or(why, "with the headers for "+x.injected.pattern)
		x.caller.Record(own)
	}
	for _, u := range x.uses {
		if event.Connector = u.connection.Name; why == "" {
			event.Rule = u.rule
		}
		x.caller.Record(event)
	}
}
