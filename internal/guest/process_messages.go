package guest

import "time"

// ProcessCalls are the operations on accounts, and on sessions that are known by their PID and run as any user.
type ProcessCalls struct {
	Spawn *Spawn `cbor:",omitempty"`
	// Follow is an Attach at the end of the output, with no input. It also finds a process that ended lately.
	Follow *Selector `cbor:",omitempty"`
	// Processes asks for the live ones, as events of []Process.
	Processes *Empty `cbor:",omitempty"`
	Feed      *Feed  `cbor:",omitempty"`
	Nudge     *Nudge `cbor:",omitempty"`

	// Account describes a user, or fails with CodeNoUser.
	Account *UserName `cbor:",omitempty"`
	// AddAccount makes a user with a home and passwordless sudo, unless there is one of that name.
	AddAccount *UserName `cbor:",omitempty"`
}

// Process is a command as it was asked for.
type Process struct {
	PID  int // in a list
	Tag  string
	Argv []string
	Env  []string
	Dir  string // may be relative to the user's home, or start with ~
}

// Spawn starts a session that outlives the call, and goes on as Follow does. A command that cannot start is an error.
// Without a terminal the session lasts until its pipes have no writer, or it has been signalled and has exited.
type Spawn struct {
	Process    Process
	User       string   // empty means the image's
	BaseEnv    []string // under the Process's
	BaseDir    string   // in place of the home, if it exists, for a Process with no Dir
	TTY        bool
	Rows, Cols uint16
	Stdin      bool
	Timeout    time.Duration // of the guest's running time, after which the process gets SIGKILL; 0 is none
	Patience   time.Duration // how long a reader may hold the process up before it is left behind; 0 is for ever
}

// Selector names a process that Spawn started: by its PID, or else as the newest with the tag.
type Selector struct {
	PID int
	Tag string
}

// Feed gives a process input, with none from other calls in between. After the reply the host sends Data and End,
// and a second reply says that all of it has been written.
type Feed struct {
	To  Selector
	TTY bool // the input is meant for a terminal
}

// Nudge acts on a live process, without waiting behind its input. With only To it checks that there is one.
type Nudge struct {
	To         Selector
	Signal     int // for that process alone
	Rows, Cols uint16
	CloseInput bool
}

// UserName is a name in /etc/passwd, or a number.
type UserName struct {
	Name string
}

// Account is a user of the guest.
type Account struct {
	Name, Home string
	UID, GID   uint32
}
