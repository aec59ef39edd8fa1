package guest

// MaxEntries is the most entries that one listing holds.
const MaxEntries = 100_000

// Location names a file. A relative Path starts at Dir, and a relative or empty Dir at the user's home.
type Location struct {
	Dir  string
	Path string
}

// The types of an Entry.
const (
	TypeFile      = "file"
	TypeDirectory = "directory"
	TypeSymlink   = "symlink"
	TypeOther     = "other"
)

// Entry describes a file. Mode holds the twelve permission bits.
type Entry struct {
	Name     string
	Path     string
	Type     string
	Size     int64
	Mode     uint32
	Modified Instant
	Target   string  `cbor:",omitempty"`
	Detail   *Detail `cbor:",omitempty"`
}

// Read asks for a file's bytes. The reply is an Extent, and data follows.
type Read struct {
	At    Location
	Range *Range `cbor:",omitempty"`
}

// Range is part of a file. A negative Offset counts from the end, and a negative Length runs to the end.
type Range struct {
	Offset, Length int64
}

// Extent says which bytes a Read will send. Size and Length are negative for a file that does not know its size.
type Extent struct {
	Size, Offset, Length int64
	Partial              bool
}

// Write replaces a file, all at once and only after KindEnd. The first reply invites the data; the second is the Entry.
type Write struct {
	At      Location
	Mode    *uint32 `cbor:",omitempty"`
	Parents bool
	AsRoot  bool

	// These need a Scope, as do the like of Mkdir, List, Rename and Watch.
	Exclusive  bool        `cbor:",omitempty"` // fails with EEXIST rather than replace a file
	Attributes []Attribute `cbor:",omitempty"`
	// Announce lets watches see a change of owner and then a write, as if the file had been filled in place.
	Announce bool `cbor:",omitempty"`
}

// List asks for a folder's children, or a file's own entry. The reply is the absolute path; events are []Entry.
type List struct {
	At        Location
	Recursive bool
	Pattern   string
	Depth     int `cbor:",omitempty"` // how many levels a Recursive one has; 0 is all
}

// Stat asks for one Entry.
type Stat struct {
	At     Location
	Follow bool
}

// Mkdir makes a folder and its parents. The reply is its Entry.
type Mkdir struct {
	At        Location
	Mode      *uint32 `cbor:",omitempty"`
	AsRoot    bool
	Exclusive bool `cbor:",omitempty"` // fails with EEXIST if the folder is there
	NoParents bool `cbor:",omitempty"`
}

// Symlink makes a link. The reply is its Entry.
type Symlink struct {
	At     Location
	Target string
	AsRoot bool
}

// Delete removes a file or folder. Its reply, like that of Copy, Chmod and Chown, is a Changes.
type Delete struct {
	At        Location
	Recursive bool
}

// Rename moves a file or folder to Dest, which resolves like At.Path. The reply is one Change.
type Rename struct {
	At      Location
	Dest    string
	Parents bool `cbor:",omitempty"`
}

// Copy copies a file or tree to Dest, which resolves like At.Path.
type Copy struct {
	At        Location
	Dest      string
	Recursive bool
	Preserve  bool
	AsRoot    bool
}

// Chmod sets permission bits.
type Chmod struct {
	At        Location
	Mode      uint32
	Recursive bool
}

// Chown sets owners, each a name or a decimal id. An empty one stays as it is.
type Chown struct {
	At          Location
	User, Group string
	Recursive   bool
}

// Changes is what an operation touched. Count is exact; Files holds only the first of a long series.
type Changes struct {
	Files []Change
	Count int
	Bytes int64
}

// Change is one touched file.
type Change struct {
	Path     string
	Dest     string `cbor:",omitempty"`
	UID, GID int
}

// Watch reports changes under Paths as FileEvents. The reply is the absolute paths.
type Watch struct {
	Dir       string
	Paths     []string
	Recursive bool
	Entries   bool `cbor:",omitempty"` // gives each event for a file that is still there its Entry
	Folders   bool `cbor:",omitempty"` // refuses a path that is no folder
	Local     bool `cbor:",omitempty"` // refuses one on a network mount, whose remote changes make no events
	Kept      bool `cbor:",omitempty"` // makes the reply a Watcher, which ends the call
}

// FileEvent is one change: create, write, remove, rename or chmod.
type FileEvent struct {
	Path  string
	Event string
	At    Instant
	Size  int64
	IsDir bool
	Name  string `cbor:",omitempty"` // within a Scope: Path from the first of the Paths
	Entry *Entry `cbor:",omitempty"`
}
