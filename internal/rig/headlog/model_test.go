package headlog

import (
	"strings"
	"testing"
	"time"

	"github.com/hob/hob/internal/catalog"
)

func write(host, from, to string, epoch uint64, lease, root string) Op {
	head := catalog.Head{Owner: host, Epoch: epoch, Lease: lease, Disk: root}
	return Op{Host: host, Write: true, IfAbsent: from == "", IfMatch: from, Version: to, Head: head}
}

func read(version string) Op { return Op{Version: version} }

func with(op Op, change func(*Op)) Op {
	change(&op)
	return op
}

func TestCheckFindsEachBrokenRule(t *testing.T) {
	// a makes the head and moves its root, and then b takes it over.
	past := []Op{read(""), write("a", "", "v1", 1, "A", "r1"), write("a", "v1", "v2", 1, "A", "r2"), write("b", "v2", "v3", 2, "B", "r2")}
	byB, stale := write("b", "v3", "v4", 2, "B", "r3"), write("a", "v2", "v4", 1, "A", "r3")
	unknown := with(byB, func(op *Op) { op.Outcome = Unknown })
	for name, c := range map[string]struct {
		then []Op
		want string
	}{
		"the new owner writes":        {[]Op{byB, read("v4")}, ""},
		"the old owner is refused":    {[]Op{with(stale, func(op *Op) { op.Outcome = Refused }), read("v3")}, ""},
		"a write lands late":          {[]Op{unknown, read("v3"), read("v4")}, ""},
		"a write never lands":         {[]Op{unknown, read("v3")}, ""},
		"a late write is undone":      {[]Op{unknown, read("v4"), read("v3")}, "no order"},
		"a condition is ignored":      {[]Op{stale}, "no order"},
		"a read is stale":             {[]Op{read("v2")}, "no order"},
		"a good write is refused":     {[]Op{with(byB, func(op *Op) { op.Outcome = Refused })}, "no order"},
		"a write has no condition":    {[]Op{with(byB, func(op *Op) { op.IfMatch = "" })}, "without a condition"},
		"the old owner builds on":     {[]Op{write("a", "v3", "v4", 1, "A", "r3")}, "epoch fell"},
		"two owners share an epoch":   {[]Op{write("c", "v3", "v4", 2, "C", "r2")}, "did not rise"},
		"an old lease returns":        {[]Op{write("a", "v3", "v4", 3, "A", "r2")}, "came back"},
		"a taker brings its own root": {[]Op{write("c", "v3", "v4", 3, "C", "r1")}, "without the head's lease"},
		"a stranger moves the root":   {[]Op{with(byB, func(op *Op) { op.Host = "a" })}, "without the head's lease"},
		"a tombstone lives": {
			[]Op{with(byB, func(op *Op) { op.Head.Deleted = true }), write("b", "v4", "v5", 2, "B", "r3")}, "tombstone",
		},
	} {
		var ops []Op
		for i, op := range append(past[:len(past):len(past)], c.then...) {
			op.ID, op.Began, op.Ended = "sprite-1", time.Duration(2*i), time.Duration(2*i+1)
			ops = append(ops, op)
		}
		if err := Check(ops); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
