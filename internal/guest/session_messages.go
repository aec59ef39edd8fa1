package guest

import "time"

// Exec starts a session. The reply is its Session. Unless it is detached, the call is then attached to it.
type Exec struct {
	Path       string // looked up on PATH; empty means Argv[0], or a shell
	Argv       []string
	Env        []string // KEY=VALUE over the defaults; the last of a key wins
	Dir        string
	TTY        bool
	Rows, Cols uint16
	Stdin      bool
	Linger     time.Duration // how long it outlives its last client; 0 is for ever
	Detach     bool          // run with no client, and keep the output on the disk
	// Series, a short name with no slash, has a detached session's log kept among those of that name, apart from the rest.
	Series string `cbor:",omitempty"`
	// SSH is set in a Login.
	SSH *SSHSession `cbor:",omitempty"`
}

// How many series of sessions an agent keeps the logs of, and how many of each.
const (
	MaxSeries     = 32
	MaxSeriesLogs = 20
)

// SeriesApart is no schedule's name. It has as many logs as the sessions of no series, and is not among the MaxSeries.
const SeriesApart = "_apart"

// Attach joins a session at Offset bytes into its output, or at the oldest byte it still has.
type Attach struct {
	ID     uint64
	Offset uint64
}

// ScrollbackSize is how much of a session's output an agent keeps for those who attach.
const ScrollbackSize = 256 << 10

// Replayed is how many of the bytes that the attachment brings had been written when it was answered with s.
func (a Attach) Replayed(s Session) int {
	return int(min(s.OutputBytes-min(a.Offset, s.OutputBytes), ScrollbackSize))
}

// Control is a message to an attached session.
type Control struct {
	Signal     int
	Rows, Cols uint16
}

// ListSessions asks for the live sessions, as events. All adds the detached ones that have ended.
type ListSessions struct {
	All bool
	// Among, if set, spares the agent from reading the logs of any others. It may still list them.
	Among []uint64 `cbor:",omitempty"`
}

// Session describes one command.
type Session struct {
	ID           uint64
	PID          int
	Command      string
	Dir          string
	TTY          bool
	Rows, Cols   uint16
	Detached     bool
	Clients      int
	Created      Instant
	LastActivity Instant
	OutputBytes  uint64
	Exit         *Exit `cbor:",omitempty"`
}

// Exit is how a session ended.
type Exit struct {
	Code        uint8 // 128+n after signal n
	OutOfMemory bool
	Lost        bool // the sprite stopped first, so Code means nothing
	At          Instant
	Signal      uint8 `cbor:",omitempty" json:",omitempty"` // that ended it, if one did
}

// Kill signals a session. With a Timeout it signals the whole process tree, and kills what outlasts that time.
// The reply is the Session, and the events are KillSteps.
type Kill struct {
	ID      uint64
	Signal  int
	Timeout time.Duration
}

// KillStep is the progress of a Kill. The last one has an Exit.
type KillStep struct {
	TimedOut bool
	Exit     *Exit `cbor:",omitempty"`
}

// Logs reads what a session has written. The reply is the Session; then come its output, a Gap event wherever some
// was dropped, and KindExit, or KindEnd if it still runs.
type Logs struct {
	ID     uint64
	Follow bool
}

// SessionEvent is news that arrives among a session's output.
type SessionEvent struct {
	Port *PortEvent `cbor:",omitempty"`
	Gap  uint64     // bytes of output that were dropped here
}
