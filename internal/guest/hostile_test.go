package guest

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// failsWithin runs a call on the fake clock, and checks how and how soon it fails.
func failsWithin(t *testing.T, c *Client, call operation, limit time.Duration, want error) {
	t.Helper()
	start := time.Now()
	if _, err := call(t.Context(), c); !errors.Is(err, want) || errors.Is(err, io.EOF) || time.Since(start) > limit {
		t.Errorf("got %v after %v, want %q within %v", err, time.Since(start), want, limit)
	}
}

// forEachCall runs test once for every operation, each on a fake clock.
func forEachCall(t *testing.T, test func(t *testing.T, name string, call operation)) {
	for name, e := range exchanges {
		if name != "refusal" {
			t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, name, e.call) }) })
		}
	}
}

func TestMalformedAnswersAreRefusedAtOnce(t *testing.T) {
	forEachCall(t, func(t *testing.T, _ string, call operation) {
		for _, answer := range [][]byte{
			frameHeader(KindReply, maxFrame+1),
			frameHeader(KindAlive, 1<<31-1),
			frameHeader(KindData, MaxData+1),
			frameOf(KindEnd, nil),
			frameOf(KindExit, Exit{}),
			frameOf(KindReply, 7),
			rawFrame(KindError, "\xff"),
			rawFrame(KindReply, "\xa0trailing"),
			rawFrame(KindReply, "\x9b\x7f\xff\xff\xff\xff\xff\xff\xff"), // an array of 2^63 items
			rawFrame(KindReply, "\x5a\xff\xff\xff\xff"),                 // 4 GiB of string
			rawFrame(KindReply, "\xa1\x61x"+strings.Repeat("\x81", 1000)+"\x00"),
		} {
			failsWithin(t, connectTo(t, says(answer)), call, 0, ErrProtocol)
		}
	})
}

func TestAnswerCutShortIsNeverSuccess(t *testing.T) {
	recordings := readRecordings(t)
	forEachCall(t, func(t *testing.T, name string, call operation) {
		answer := slices.Concat(recordings[name].agent...)
		var cut atomic.Int64
		c := connectTo(t, func(_ context.Context, _ *Request, s *Stream) error {
			_, err := s.conn.Write(answer[:cut.Load()])
			return err
		})
		for ; int(cut.Load()) < len(answer); cut.Add(1) {
			failsWithin(t, c, call, 0, ErrLost)
		}
	})
}

func TestOnlyACallThatHasNotBegunCanBeRefusedAsStopping(t *testing.T) {
	recordings, stopping := readRecordings(t), frameOf(KindError, Error{Code: CodeStopping})
	forEachCall(t, func(t *testing.T, name string, call operation) {
		if _, err := call(t.Context(), connectTo(t, says(frameOf(KindAlive, nil), stopping))); !HasCode(err, CodeStopping) {
			t.Errorf("in place of the reply: %v", err)
		}
		for answer, i := recordings[name].agent, 1; i < len(answer); i++ {
			failsWithin(t, connectTo(t, says(slices.Concat(answer[:i]...), stopping)), call, 0, ErrLost)
		}
	})
}

// deafAgent greets the host, and from then on reads only what then does.
func deafAgent(then func(link *agentLink)) func(net.Conn) {
	return func(port net.Conn) {
		if link, err := awaitHost(bufio.NewReader(port), port); err == nil {
			then(link)
		}
	}
}

func TestSilentAgentTimesOut(t *testing.T) {
	forEachCall(t, func(t *testing.T, _ string, call operation) {
		failsWithin(t, connectToPort(t, deafAgent(func(*agentLink) {})), call, silenceLimit, ErrLost)
	})
}

func TestSilenceCountsOnlyWhileTheGuestRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, ended := connectToPort(t, deafAgent(func(*agentLink) {})), make(chan error, 1)
		go func() { ended <- c.Ping(t.Context()) }()
		time.Sleep(time.Second)
		c.NotePause()
		if time.Sleep(replyLimit - time.Minute); len(ended) > 0 {
			t.Fatalf("during the pause: %v", <-ended)
		}
		if err := c.Resume(t.Context(), Identity{}); !errors.Is(err, errSilent) {
			t.Fatalf("after the pause: %v", err)
		}
		<-ended
	})
}

func TestAgentThatOnlySaysItIsAliveTimesOut(t *testing.T) {
	forEachCall(t, func(t *testing.T, name string, call operation) {
		limit := replyLimit
		if slices.Contains([]string{"Delete", "Copy", "Chmod", "Chown"}, name) {
			limit = workLimit
		}
		failsWithin(t, connectTo(t, says()), call, limit, ErrLost)
	})
	recordings := readRecordings(t)
	for name, limit := range map[string]time.Duration{"List": workLimit, "Write": workLimit, "Sessions": replyLimit, "Kill": time.Second + replyLimit} {
		synctest.Test(t, func(t *testing.T) {
			failsWithin(t, connectTo(t, says(recordings[name].agent[0])), exchanges[name].call, limit, ErrLost)
		})
	}
}

func TestQuietSessionLastsForAsLongAsItLikes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := connectTo(t, func(_ context.Context, _ *Request, s *Stream) error {
			_ = s.Send(KindReply, session)
			time.Sleep(2 * workLimit)
			_, _ = s.conn.Write(rawFrame(200, "from a later version"))
			return s.Send(KindExit, exit)
		})
		if _, err := exchanges["Attach"].call(t.Context(), c); err != nil {
			t.Error(err)
		}
	})
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func endlessUpload(ctx context.Context, c *Client) (any, error) {
	return c.Write(ctx, Write{}, zeros{})
}

func TestAgentThatDoesNotReadTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failsWithin(t, connectTo(t, says(frameOf(KindReply, Empty{}))), endlessUpload, replyLimit, ErrLost)
		failsWithin(t, connectToPort(t, deafAgent(func(*agentLink) {})), func(ctx context.Context, c *Client) (any, error) {
			return c.Exec(ctx, Exec{Argv: []string{strings.Repeat("x", 2*streamWindow)}})
		}, silenceLimit, ErrLost)

		// This one grants a huge window, so that the host blocks on the port itself, and then resets the stream.
		failsWithin(t, connectToPort(t, deafAgent(func(link *agentLink) {
			time.Sleep(time.Second)
			_, _ = link.Write(slices.Concat([]byte{0, 1, 0, 2, 0, 0, 0, 1, 0x7f, 0, 0, 0}, []byte{0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 6}, frameOf(KindReply, Empty{})))
			time.Sleep(time.Second)
			_, _ = link.Write([]byte{0, 1, 0, 8, 0, 0, 0, 1, 0, 0, 0, 0})
		})), endlessUpload, replyLimit+time.Second, ErrLost)
	})
}

// repeats is an agent that replies, and then sends one frame for as long as the host takes it.
func repeats(reply any, frame []byte, sent *atomic.Int64) Handler {
	return func(_ context.Context, _ *Request, s *Stream) error {
		err := s.Send(KindReply, reply)
		for err == nil {
			s.mu.Lock()
			_, err = s.conn.Write(frame)
			s.mu.Unlock()
			sent.Add(int64(len(frame)))
		}
		return nil
	}
}

func TestEndlessListIsBounded(t *testing.T) {
	for _, batch := range [][]byte{
		frameOf(KindEvent, make([]struct{}, 10_000)),
		frameOf(KindEvent, []Entry{{Name: strings.Repeat("x", maxFrame/2)}}),
		frameOf(KindEvent, []Entry{}),
	} {
		var sent atomic.Int64
		_, _, err := connectTo(t, repeats("/", batch, &sent)).List(t.Context(), List{})
		if (!HasCode(err, CodeInvalid) && !errors.Is(err, ErrProtocol)) || sent.Load() > maxListBytes+2*maxFrame {
			t.Errorf("got %v after %d bytes", err, sent.Load())
		}
	}
}

func TestEmptyAttributesCountTowardsAList(t *testing.T) {
	type detail struct{ Attributes []struct{} }
	entry := struct{ Detail detail }{detail{make([]struct{}, 16_000)}}
	var sent atomic.Int64
	_, _, err := connectTo(t, repeats("/", frameOf(KindEvent, []any{entry}), &sent)).List(t.Context(), List{})
	if !HasCode(err, CodeInvalid) || sent.Load() > maxListBytes/attributeCost+2*maxFrame {
		t.Errorf("got %v after %d bytes", err, sent.Load())
	}
}

func TestLongListsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const calls = 2 * maxLongLists
		var delivered atomic.Int64
		c := connectTo(t, func(ctx context.Context, _ *Request, s *Stream) error {
			_ = s.Send(KindReply, "/")
			for range 8 {
				if err := s.Send(KindEvent, []Entry{{Name: strings.Repeat("x", shortListBytes/2)}}); err != nil {
					return err
				}
			}
			delivered.Add(1)
			<-ctx.Done()
			return nil
		})
		for range calls {
			go func() { _, _, _ = c.List(t.Context(), List{}) }()
		}
		if synctest.Wait(); delivered.Load() != maxLongLists {
			t.Errorf("the host holds %d long lists at once", delivered.Load())
		}
	})
}

func TestDownloadIsHeldToItsLength(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, data := range []string{"ab", "abcd"} {
			c := connectTo(t, says(frameOf(KindReply, Extent{Length: 3}), rawFrame(KindData, data), frameOf(KindEnd, nil)))
			failsWithin(t, c, exchanges["Read"].call, 0, ErrProtocol)
		}
	})
}

func TestUnreadOutputStaysInTheGuest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent atomic.Int64
		c := connectTo(t, repeats(session, rawFrame(KindData, strings.Repeat("x", 1000)), &sent))
		if _, err := c.Attach(t.Context(), Attach{}); err != nil {
			t.Fatal(err)
		}
		if synctest.Wait(); sent.Load() > streamWindow {
			t.Errorf("the host took %d bytes that nobody read", sent.Load())
		}
	})
}

func TestErrorIsClippedAndKeepsItsCause(t *testing.T) {
	long := strings.Repeat("é", 100_000)
	err := connectTo(t, says(frameOf(KindError, Error{long, "stat " + long + ": too long", long}))).Ping(t.Context())
	e, ok := errors.AsType[*Error](err)
	if !ok || len(e.Code+e.Message+e.Path) > 5000 || !strings.HasPrefix(e.Message, "stat é") || !strings.HasSuffix(e.Message, "é: too long") {
		t.Errorf("got %.1000v", err)
	}
}

func TestBusySpriteCanStillBeKilledAndStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := connectTo(t, says(frameOf(KindReply, Empty{})))
		dial := func() error {
			_, err := c.Dial(t.Context(), Dial{})
			return err
		}
		first, err := c.Dial(t.Context(), Dial{})
		for range MaxCalls - 1 {
			err = errors.Join(err, dial())
		}
		for range MaxSessions {
			_, _, killErr := c.Kill(t.Context(), Kill{Timeout: time.Hour})
			err = errors.Join(err, killErr)
		}
		if err := errors.Join(err, c.Shutdown(t.Context(), 0)); err != nil {
			t.Fatal(err)
		}
		if err := dial(); !HasCode(err, CodeLimit) {
			t.Errorf("one call too many: %v", err)
		}
		first.Close()
		if err := dial(); err != nil {
			t.Errorf("a call after one has ended: %v", err)
		}
	})
}

func TestAgentSurvivesABadCall(t *testing.T) {
	c := connectTo(t, func(_ context.Context, r *Request, s *Stream) error { return s.Send(KindReply, *r.Ping) })
	if err := c.Quiesce(t.Context()); !HasCode(err, CodeIO) {
		t.Errorf("a handler that panics: %v", err)
	}
	for _, argv := range [][]string{make([]string, 20_000), {strings.Repeat("x", maxFrame)}} {
		if _, err := c.Exec(t.Context(), Exec{Argv: argv}); !HasCode(err, CodeInvalid) {
			t.Errorf("%d arguments: %v", len(argv), err)
		}
	}
	if err := c.Ping(t.Context()); err != nil {
		t.Error(err)
	}
}

// FuzzAnswer gives each operation any bytes for an answer. None may panic the host or hang it.
func FuzzAnswer(f *testing.F) {
	recordings := readRecordings(f)
	names := slices.Sorted(maps.Keys(recordings))
	for i, name := range names {
		f.Add(uint8(i), slices.Concat(recordings[name].agent...))
	}
	f.Fuzz(func(t *testing.T, which uint8, answer []byte) {
		synctest.Test(t, func(t *testing.T) {
			c := connectTo(t, func(_ context.Context, _ *Request, s *Stream) error {
				_, err := s.conn.Write(answer)
				synctest.Wait()
				return err
			})
			start := time.Now()
			if _, _ = exchanges[names[int(which)%len(names)]].call(t.Context(), c); time.Since(start) > time.Minute {
				t.Error("the call outlasted its stream")
			}
		})
	})
}

// FuzzMultiplexer sends any bytes after the greeting. A call must still end in time.
func FuzzMultiplexer(f *testing.F) {
	f.Add(slices.Concat([]byte{0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 6}, frameOf(KindReply, Empty{})))
	f.Add([]byte{0, 0, 0, 2, 0, 0, 0, 1, 0xff, 0xff, 0xff, 0xff})
	f.Add(bytes.Repeat([]byte{0, 1, 0, 1, 0, 0, 0, 2, 0, 0, 0, 0}, 100)) // streams of the agent's own
	f.Fuzz(func(t *testing.T, said []byte) {
		synctest.Test(t, func(t *testing.T) {
			c := connectToPort(t, deafAgent(func(link *agentLink) {
				go func() { _, _ = io.Copy(io.Discard, link) }()
				time.Sleep(time.Second)
				_, _ = link.Write(said)
			}))
			start := time.Now()
			if _ = c.Ping(t.Context()); time.Since(start) > replyLimit {
				t.Errorf("the call took %v", time.Since(start))
			}
			time.Sleep(time.Second)
		})
	})
}

func FuzzRequest(f *testing.F) {
	for _, r := range readRecordings(f) {
		f.Add(r.host[0])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var request, again Request
		frame, err := readFrame(bytes.NewReader(data), nil)
		if err != nil || frame.Decode(&request) != nil {
			return
		}
		first := frameOf(KindRequest, request)
		if err := (Frame{Payload: first[frameHeaderSize:]}).Decode(&again); err != nil || !bytes.Equal(first, frameOf(KindRequest, again)) {
			t.Errorf("%+v changed on the way: %v", request, err)
		}
	})
}
