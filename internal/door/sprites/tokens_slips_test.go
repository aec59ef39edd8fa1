package sprites

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hob/hob/client"
)

func askForToken(t *testing.T, query, body string) (got client.TokenRequest, err error) {
	t.Helper()
	r := requestWith(strings.NewReader(body))
	if r.query, err = parseQuery(query); err != nil {
		t.Fatal(err)
	}
	err = r.decodeTokenRequest(&got)
	return got, err
}

func TestATokenRequestIgnoresWhatIsNoLimit(t *testing.T) {
	want := client.TokenRequest{Name: "ci", TokenLimits: client.TokenLimits{ReadOnly: true}}
	for _, name := range append(strings.Fields("from_a_newer_sdk unknown description invite_code id created_at level number sprite_version _ é"), strings.Repeat("label", 50_000)) {
		got, err := askForToken(t, name+"=1", fmt.Sprintf(`{"name":"ci","Read_Only":true,"scopes": null,%q:[{}]}`, name))
		if err != nil || got != want {
			t.Errorf("%.40q: got %+v, %v", name, got, err)
		}
	}
	if _, err := askForToken(t, "", ""); err != nil {
		t.Errorf("no body: %v", err)
	}
}

func TestATokenRequestRefusesASlipInALimit(t *testing.T) {
	slips := strings.Fields(`readonly readOnly read-only labels lable perfix prefixes name_prefix sprites sprite_id maxSprites max_sprite
		count expires_at expiresIn expiry ttl scope scopes permissions role limits member_id org`)
	for _, name := range slips {
		if _, err := askForToken(t, "", fmt.Sprintf(`{"name":"ci",%q:1}`, name)); err == nil || !strings.Contains(err.Error(), name+`" looks like a limit`) {
			t.Errorf("the field %s: %v", name, err)
		}
	}
	for _, name := range append(slips, limitFields...) {
		if _, err := askForToken(t, name+"=1", `{"name":"ci"}`); err == nil || !strings.Contains(err.Error(), "in the body") {
			t.Errorf("the parameter %s: %v", name, err)
		}
	}
}
