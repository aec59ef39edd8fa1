package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/hob/hob/internal/seal"
)

const (
	// format is the version of the records and of the link. It rises only with a change that an older node cannot ignore.
	format = 1

	nodesFolder   = "nodes/"
	noticesFolder = "notices/"

	// A record is rewritten well before it is too old, so a copy that a stranger puts back soon counts for nothing.
	rewriteEvery = 5 * time.Minute
	tooOld       = 15 * time.Minute
)

// ErrNewerFormat means that another node speaks a later format than this one.
var ErrNewerFormat = errors.New("a node has a newer hob")

// record is what a node says of itself, in etcd and at the start of a link. Fields that a reader does not know are ignored.
// format, id, name and version keep their meanings in every format.
type record struct {
	Format    int       `json:"format"`
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Version   string    `json:"version"`
	Address   string    `json:"address"`
	Region    string    `json:"region,omitempty"`
	Run       string    `json:"run"` // random, for each start
	StartedAt time.Time `json:"started_at"`
	At        time.Time `json:"at"`
	Operator  []byte    `json:"operator,omitempty"`
	Jobs      []string  `json:"jobs,omitempty"` // that it stands for
	Left      bool      `json:"left,omitempty"`

	Public []netip.Addr `json:"public,omitempty"` // the machine's addresses that are not closed to guests anyway
	Status
}

func prefixOf(keys *seal.Keyring) string { return "/hob/" + keys.ID() + "/" }

func (f *Fleet) nodeKey(id string) string { return f.prefix + nodesFolder + id }

// decodeRecord reads as much of a newer format as it can, so that its node can be named.
func decodeRecord(data []byte) (r record, err error) {
	if err = json.Unmarshal(data, &r); r.Format > format {
		err = nil
	}
	if err == nil && (r.Format < 1 || r.ID == "") {
		err = errors.New("it is no node's record")
	}
	return r, err
}

// refusal is nil for a node that this one can work with.
func (r record) refusal() error {
	if r.Format <= format {
		return nil
	}
	return fmt.Errorf("%w: %q runs hob %s, with fleet format %d, and this node knows format %d; upgrade this node", ErrNewerFormat, r.Name, r.Version, r.Format, format)
}

// sealed binds a value to its key in etcd. Such a key starts with a slash, so it is no key of the store's.
func (f *Fleet) sealed(key string, value any) string {
	data, _ := json.Marshal(value) // these types always marshal
	return string(f.opts.Keys.Seal(nil, data, key))
}

func (f *Fleet) openRecord(key string, value []byte) (record, error) {
	data, err := f.opts.Keys.Open(nil, value, key)
	if err != nil {
		return record{}, err
	}
	r, err := decodeRecord(data)
	if err == nil && time.Since(r.At) > tooOld {
		err = fmt.Errorf("node %q wrote it at %s, so it is an old copy, or that node's clock or this one's is wrong", r.Name, r.At.Format(time.RFC3339))
	}
	return r, err
}

// stamped returns this node's record as of now.
func (f *Fleet) stamped() record {
	public := f.publicAddresses()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.self.Public = public
	r := f.self
	r.At = time.Now().UTC()
	return r
}
