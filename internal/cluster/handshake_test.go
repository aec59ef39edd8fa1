package cluster

import (
	"bytes"
	"testing"
)

func FuzzHello(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x15" + `{"format":1,"id":"a"}`))
	f.Add([]byte("\x00\x00\x00\x1c" + `{"format":2,"id":"a","at":7}`))
	f.Add([]byte("\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, err := readHello(bytes.NewReader(data)); err == nil && r.refusal() == nil && (r.ID == "" || r.Format != format) {
			t.Errorf("accepted %+v", r)
		}
	})
}
