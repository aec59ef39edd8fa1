package guest

// FileCalls are the file operations that an older agent must refuse, since it would do them as someone else or elsewhere.
type FileCalls struct {
	Scoped      *Scoped  `cbor:",omitempty"`
	PollWatcher *Watcher `cbor:",omitempty"`
	EndWatcher  *Watcher `cbor:",omitempty"`
}

const (
	// CodeNoVolume means that a Scope names a volume that the sprite has not mounted.
	CodeNoVolume = "no_volume"
	// CodeNoWatcher means that a Watcher was ended, or never was.
	CodeNoWatcher = "no_watcher"
)

// Scoped makes one file call within a Scope. Each Entry that it returns has a Detail.
type Scoped struct {
	Scope Scope
	Call  *Request
}

// Scope says whose files a call is about. A file that the call replaces gets the owner that a new one would.
type Scope struct {
	// User has the home at which paths start, and owns what is made.
	User string `cbor:",omitempty"`
	// Volume, in place of a User, is the ID of the volume that is the call's root, for links too. Changes are on its disk
	// before the reply. What is made belongs to the owner of its top folder, and any user may write to it.
	Volume string `cbor:",omitempty"`
	// UID and GID take the place of either owner's.
	UID, GID *uint32 `cbor:",omitempty"`
}

// Detail is the rest of what is known of a file.
type Detail struct {
	UID, GID          uint32
	Owner, Group      string `cbor:",omitempty"` // empty for an id that has no name
	Accessed, Changed Instant
	Attributes        []Attribute `cbor:",omitempty"`
	// Resolved is where a link leads in the end, if anywhere. Its own Detail is left out.
	Resolved *Entry `cbor:",omitempty"`
}

// Attribute is an extended attribute whose name starts with "user.".
type Attribute struct {
	Name, Value string
}

// Watcher names a Watch that the agent keeps by itself, through any pause.
type Watcher struct {
	ID string
}
