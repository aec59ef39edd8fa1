package route

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"sync"
	"time"
)

const (
	// silenceLimit is how long a node may take to accept a stream, or say nothing to a knock.
	silenceLimit = 3 * time.Second
	waitEvery    = 500 * time.Millisecond
	// workLimit is how long an admitted knock waits for its work.
	workLimit = 10 * time.Second
)

func (r *Router) open(ctx context.Context, node string) (*stream, error) {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	conn, err := r.Dial(ctx, node)
	if err != nil {
		return nil, err
	}
	link, ok := conn.(linkConn)
	if !ok {
		return nil, errors.Join(errors.New("the link cannot close one direction"), conn.Close())
	}
	return &stream{conn: link}, nil
}

// Accept serves a stream that another node's router has dialled.
func (r *Router) Accept(ctx context.Context, conn net.Conn) {
	if link, ok := conn.(linkConn); ok {
		r.answer(ctx, &stream{conn: link})
	}
}

func (r *Router) answer(ctx context.Context, s *stream) {
	defer s.close()
	var k knock
	if s.expect(kindKnock, workLimit, &k) != nil {
		return
	}
	serve, known := r.services.Load(k.Service)
	if !known || r.doors.Load() == nil || k.Intent != toNode && r.IsCutOff != nil && r.IsCutOff() {
		_ = s.sendJSON(kindVerdict, verdict{Refusal: refusedSilent})
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.life, cancel)()
	stop := s.keepWaiting(cancel)
	v, leave := r.admit(ctx, k)
	stop()
	defer leave()
	if s.sendJSON(kindVerdict, v) != nil || !v.Admitted {
		return
	}
	if f, err := s.receiveWithin(workLimit); err == nil && f.kind == kindWork {
		serve.(service)(ctx, s, k, f.payload)
	}
}

// keepWaiting tells the sender of a knock that this node is alive, until stop. If the sender has left, it calls gone.
func (s *stream) keepWaiting(gone func()) (stop func()) {
	var mu sync.Mutex
	var timer *time.Timer
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(waitEvery, func() {
		mu.Lock()
		defer mu.Unlock()
		if timer == nil {
			return
		} else if s.send(kindWait, nil) != nil {
			gone()
			return
		}
		timer.Reset(waitEvery)
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}
}

func (s *stream) knock(k knock) (v verdict, err error) {
	if err := s.sendJSON(kindKnock, k); err != nil {
		return v, err
	}
	for {
		if f, err := s.receiveWithin(silenceLimit); err != nil {
			return v, err
		} else if f.kind == kindVerdict {
			err = json.Unmarshal(f.payload, &v)
			return v, err
		}
	}
}
