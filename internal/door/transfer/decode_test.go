package transfer

import (
	"bytes"
	"compress/gzip"
	"io"
	"math/rand/v2"
	"net/http"
	"testing"
)

func TestGzipExpandsOnlySoFar(t *testing.T) {
	const allowance, size = 1 << 20, 8 << 20
	unpack := func(plain []byte) (int64, error) {
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, _ = packer.Write(plain)
		_ = packer.Close()
		body, err := expand(&packed, allowance)
		if err != nil {
			t.Fatal(err)
		}
		return io.Copy(io.Discard, body)
	}
	data := make([]byte, size)
	if n, err := unpack(data); err == nil || Explain(err).Status != http.StatusRequestEntityTooLarge || n > 3*allowance {
		t.Errorf("zeros gave %d bytes, and %v", n, err)
	}
	_, _ = rand.NewChaCha8([32]byte{}).Read(data[:size/maxRatio])
	if n, err := unpack(data); err != nil || n != size {
		t.Errorf("a body within the ratio gave %d bytes, and %v", n, err)
	}
}
