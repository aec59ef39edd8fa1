package headlog

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/hob/hob/internal/catalog"
)

const checkLimit = time.Minute

// Outcome is how the store answered.
type Outcome int

// A write whose outcome is Unknown may take effect at any later time, or never.
const (
	Done Outcome = iota
	Refused
	Unknown
)

// Op is one read or write of a head.
type Op struct {
	ID, Host     string // the head, and who asked
	Began, Ended time.Duration
	Write        bool
	// A write's condition: that the head is absent, or at that version.
	IfAbsent bool
	IfMatch  string
	Outcome  Outcome
	// What was read or sent. A read of an absent head has no version.
	Version string
	Head    catalog.Head
}

// state is a head, and what the rules need of its past.
type state struct {
	version            string
	epoch              uint64
	root               string
	holder, lease      string // the latest, even once released
	spentLeases        string
	deleted, isPresent bool
}

func (s state) meets(op Op) bool {
	return op.IfAbsent && !s.isPresent || op.IfMatch != "" && op.IfMatch == s.version
}

// after returns the state that a write leads to, and the rule that it breaks, if any.
func (s state) after(op Op) (next state, broken string) {
	head := op.Head
	next = state{op.Version, head.Epoch, head.Disk, s.holder, s.lease, s.spentLeases, head.Deleted, true}
	if head.Owner != "" {
		next.holder, next.lease = head.Owner, head.Lease
	}
	if next.lease != s.lease {
		next.spentLeases += " " + s.lease
	}
	switch {
	case !s.isPresent:
	case s.deleted && !head.Deleted:
		broken = "a tombstone came back to life"
	case head.Deleted:
	case next.epoch < s.epoch:
		broken = "the epoch fell"
	case next.holder != s.holder && next.epoch == s.epoch:
		broken = "the owner changed, and the epoch did not rise"
	case next.lease != s.lease && slices.Contains(strings.Fields(s.spentLeases), next.lease):
		broken = "a lease that had ended came back"
	case next.root != s.root && (op.Host != s.holder || next.holder != s.holder || head.Lease != s.lease):
		broken = "the root was moved without the head's lease"
	}
	return next, broken
}

// Check returns an error unless each head's history is that of one register with conditional writes, in which epochs
// only rise, each new owner raises the epoch, and only the holder of the present lease moves the root.
func Check(ops []Op) error {
	byHead := map[string][]porcupine.Operation{}
	for _, op := range ops {
		timed := porcupine.Operation{Input: op, Call: int64(op.Began), Return: int64(op.Ended)}
		if op.Outcome == Unknown {
			timed.Return = 1<<63 - 1
		}
		byHead[op.ID] = append(byHead[op.ID], timed)
	}
	var failures []error
	for _, id := range slices.Sorted(maps.Keys(byHead)) {
		why := "no order of its reads and conditional writes explains their answers"
		switch porcupine.CheckOperationsTimeout(model(&why), byHead[id], checkLimit) {
		case porcupine.Illegal:
			failures = append(failures, fmt.Errorf("head %s: %s", id, why))
		case porcupine.Unknown:
			failures = append(failures, fmt.Errorf("head %s: its history could not be checked in %v", id, checkLimit))
		}
	}
	return errors.Join(failures...)
}

// model leaves in why the last rule that it saw broken, since porcupine says only that a history is illegal.
func model(why *string) porcupine.Model {
	choices := porcupine.NondeterministicModel{
		Init:  func() []any { return []any{state{}} },
		Equal: func(a, b any) bool { return a == b },
		Step: func(before, input, _ any) (possible []any) {
			s, op := before.(state), input.(Op)
			switch {
			case !op.Write && op.Version == s.version, op.Write && op.Outcome == Refused && !s.meets(op), op.Outcome == Unknown:
				possible = append(possible, s)
			case op.Write && !op.IfAbsent && op.IfMatch == "":
				*why = op.Host + " wrote it without a condition"
			}
			if op.Write && op.Outcome != Refused && s.meets(op) {
				if next, broken := s.after(op); broken == "" {
					possible = append(possible, next)
				} else {
					*why = fmt.Sprintf("%s, by %s at %v", broken, op.Host, op.Began)
				}
			}
			return possible
		},
	}
	return choices.ToModel()
}
