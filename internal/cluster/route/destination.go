package route

import (
	"crypto/rand"

	"github.com/hob/hob/internal/sprite"
)

// intent is what a knock asks for. Nodes of different releases exchange these.
type intent string

const (
	toNode   intent = "node"
	toHome   intent = "home"
	toCreate intent = "create"
	toLook   intent = "look"
	toRun    intent = "run"
	ifAwake  intent = "if-awake"
)

// To says which node a request is for. The zero value is this one.
type To struct {
	intent intent
	ref    sprite.Ref
	needs  sprite.Needs
	key    string // that seeds a draw
	node   string // to ask, and no other
}

// Runner is the node that has the sprite. A cold one is placed, and that node has its head before the request begins.
// The caller must have been authorised.
func Runner(ref sprite.Ref) To { return To{intent: toRun, ref: ref, key: keyOf(ref)} }

// Owner is for a request that starts nothing. For a cold sprite it is the node that had it last, which remembers its
// problems and metrics, and otherwise this one.
func Owner(ref sprite.Ref) To { return To{intent: toLook, ref: ref, key: keyOf(ref)} }

// IfAwake is the node that is remembered to have the sprite in memory, if it still does, and otherwise this one. It
// never asks the store, so it suits a stranger's request.
func IfAwake(ref sprite.Ref) To { return To{intent: ifAwake, ref: ref} }

// Fresh is the node chosen for a new sprite. The ref may be zero if that has no name yet.
func Fresh(ref sprite.Ref, needs sprite.Needs) To {
	to := To{intent: toCreate, ref: ref, needs: needs, key: keyOf(ref)}
	if ref.Name == "" {
		to.key = rand.Text()
	}
	return to
}

// Home is the same node for the same key, while the fleet stays the same. It is for requests that share something
// kept in memory. That node may send the request on once more.
func Home(key string) To { return To{intent: toHome, key: key} }

// At is that node if it answers, and otherwise this one. An empty id is this one.
func At(node string) To { return To{intent: toNode, node: node} }

func keyOf(ref sprite.Ref) string { return ref.Org + "/" + ref.Name }
