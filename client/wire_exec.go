package client

import "time"

// Without a TTY, each binary message of an exec socket starts with one of these bytes.
const (
	FrameStdin    byte = 0
	FrameStdout   byte = 1
	FrameStderr   byte = 2
	FrameExit     byte = 3 // followed by one byte, the exit code
	FrameStdinEOF byte = 4
)

// ReasonOutOfMemory is the reason given for a command that the sprite's kernel killed to free memory.
const ReasonOutOfMemory = "out_of_memory"

// SessionInfo is the first message on an exec socket.
type SessionInfo struct {
	Type      string `json:"type"` // "session_info"
	SessionID string `json:"session_id"`
	Command   string `json:"command"`
	Created   int64  `json:"created"` // Unix seconds
	Cols      int    `json:"cols"`
	Rows      int    `json:"rows"`
	IsOwner   bool   `json:"is_owner"`
	TTY       bool   `json:"tty"`
	// ReplayedBytes is how much of the output that follows was written before this client attached.
	ReplayedBytes int `json:"replayed_bytes,omitempty"`
}

// ExitMessage is the last message on an exec socket.
type ExitMessage struct {
	Type     string `json:"type"` // "exit"
	ExitCode int    `json:"exit_code"`
	Code     int    `json:"code"` // the same as ExitCode, for SDKs that read this key
	Reason   string `json:"reason,omitempty"`
}

// ControlMessage is a text message from a client on an exec socket.
type ControlMessage struct {
	Type   string `json:"type"` // "resize" or "signal"
	Cols   int    `json:"cols,omitempty"`
	Rows   int    `json:"rows,omitempty"`
	Signal string `json:"signal,omitempty"`
}

// Session is a command that runs in a sprite, or a detached one that has finished.
type Session struct {
	ID             string    `json:"id"`
	Command        string    `json:"command"`
	Workdir        string    `json:"workdir"`
	TTY            bool      `json:"tty"`
	IsActive       bool      `json:"is_active"`
	Created        time.Time `json:"created"`
	LastActivity   time.Time `json:"last_activity,omitzero"`
	BytesPerSecond float64   `json:"bytes_per_second"`

	Detached bool      `json:"detached,omitempty"` // started with no client, so its output is logged
	Ended    time.Time `json:"ended,omitzero"`
	ExitCode *int      `json:"exit_code,omitempty"`
	Lost     bool      `json:"lost,omitempty"` // the sprite stopped before the command ended
}

// SessionList is the reply to a request for a sprite's sessions.
type SessionList struct {
	Count    int       `json:"count"`
	Sessions []Session `json:"sessions"`
}

// KillRequest is the optional body of a kill.
type KillRequest struct {
	Signal  string   `json:"signal,omitempty"`
	Timeout *float64 `json:"timeout,omitempty"` // seconds before KILL follows; 0 only signals
}

// KillEvent is one line of the reply to a kill.
type KillEvent struct {
	Type     string `json:"type"` // "signal", "exited", "timeout", "killed", "error" or "complete"
	Message  string `json:"message,omitempty"`
	Data     string `json:"data,omitempty"`  // a copy of Message
	Error    string `json:"error,omitempty"` // a copy of Message, in an error
	Signal   string `json:"signal,omitempty"`
	PID      int    `json:"pid,omitempty"`
	ExitCode *int   `json:"exit_code,omitempty"`
	Reason   string `json:"reason,omitempty"`
}

// LogEvent is one line of a detached session's log.
type LogEvent struct {
	// Type is "stdout", "stderr", "truncated" or "heartbeat"; on the last line, "exit", "running", "lost" or "error".
	Type     string `json:"type"`
	Data     []byte `json:"data,omitempty"`
	Bytes    int64  `json:"bytes,omitempty"` // how much of the oldest output was dropped
	ExitCode *int   `json:"exit_code,omitempty"`
	Reason   string `json:"reason,omitempty"`
	Error    string `json:"error,omitempty"`
}
