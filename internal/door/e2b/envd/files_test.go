package envd

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/hob/hob/internal/door/transfer"
	"github.com/hob/hob/internal/guest"
)

func signText(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "v1_" + base64.RawStdEncoding.EncodeToString(sum[:])
}

func TestSignatures(t *testing.T) {
	const known = "v1_gDv73H8R9a10OdCSX0/JNMqMYLPpmCQAYJY+U68oQjM"
	for _, c := range []struct {
		name, method, path, user, signature, expiry string
		valid                                       bool
	}{
		{"as an SDK made it", "GET", "a.txt", "", known, "", true},
		{"to write", "POST", "a.txt", "", known, "", false},
		{"to delete", "DELETE", "a.txt", "", known, "", false},
		{"in its last second", "POST", "a", "root", signText("a:write:root:tok:1000"), "1000", true},
		{"after that", "POST", "a", "root", signText("a:write:root:tok:999"), "999", false},
		{"to read an odd path", "GET", "/etc/x:write:root", "", signText("/etc/x:write:root:read::tok"), "", true},
		{"which is split anew to write", "POST", "/etc/x", "root:read:", signText("/etc/x:write:root:read::tok"), "", false},
		{"with no token", "GET", "a", "", signText("a:read::"), "", false},
	} {
		query := url.Values{"path": {c.path}, "username": {c.user}, "signature": {c.signature}}
		if c.expiry != "" {
			query.Set("signature_expiration", c.expiry)
		}
		s, err := parseSignature(c.method, query, time.Unix(1000, 0))
		if err == nil && (s.isBy("") || s.isBy("other")) || (err == nil && s.isBy("tok")) != c.valid {
			t.Errorf("%s: valid should be %v, and for one token alone (%v)", c.name, c.valid, err)
		}
	}
}

func TestALostAgentIsNotAMissingSandbox(t *testing.T) {
	answer := httptest.NewRecorder()
	request := httptest.NewRequestWithContext(context.WithValue(t.Context(), callKey{}, &call{}), http.MethodGet, "/files", nil)
	fileHandler(func(http.ResponseWriter, *http.Request, *call) error { return guest.ErrLost })(answer, request)
	if answer.Code != http.StatusBadGateway || !strings.Contains(answer.Body.String(), guest.ErrLost.Error()) {
		t.Errorf("got %d %s", answer.Code, answer.Body)
	}
}

func FuzzUploadedForm(f *testing.F) {
	f.Add([]byte("--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a/%22\"\r\n\r\nx\r\n--b--\r\n"), "")
	f.Add([]byte("--b\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\nx\r\n--b\r\n"), "given")
	f.Fuzz(func(t *testing.T, body []byte, given string) {
		written := 0
		err := eachUploaded("multipart/form-data; boundary=b", given, bytes.NewReader(body), func(path string, content io.Reader) error {
			if written++; path == "" || given != "" && (path != given || written > 1) {
				t.Fatalf("with the path %q, file %d went to %q", given, written, path)
			}
			_, err := io.Copy(io.Discard, content)
			return err
		})
		if refused, ok := errors.AsType[*transfer.Error](err); err == nil && written == 0 || err != nil && (!ok || refused.Status >= http.StatusInternalServerError) {
			t.Fatalf("after %d files: %v", written, err)
		}
	})
}
