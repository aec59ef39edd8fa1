package e2b

import (
	"maps"
	"net/url"
	"testing"
)

func FuzzMetadataFilterSurvivesItsEscapes(f *testing.F) {
	f.Add("a b", "c&d=+%41")
	f.Add("", "é;")
	f.Fuzz(func(t *testing.T, key, value string) {
		inner := url.Values{url.PathEscape(key): {url.PathEscape(value)}}.Encode()
		query, err := parseSandboxQuery(url.Values{"metadata": {inner}}.Encode())
		if err != nil || !maps.Equal(query.Metadata, map[string]string{key: value}) {
			t.Errorf("got %q, %v", query.Metadata, err)
		}
		if query, err := parseSandboxQuery(key + "=" + value); err == nil && (query.Limit < 1 || query.Limit > maxSandboxPage) {
			t.Errorf("the limit is %d", query.Limit)
		}
	})
}
