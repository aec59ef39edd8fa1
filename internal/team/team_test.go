package team

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/store/storetest"
)

func TestRemovalEndsEverythingWhereverItIsCutShort(t *testing.T) {
	for writes, isDone := 1, false; !isDone && !t.Failed(); writes++ {
		synctest.Test(t, func(t *testing.T) {
			s, ctx := storetest.NewMemory(), t.Context()
			h, other := startHost(t, s), startHost(t, s)
			admin := h.who(h.newOrg("acme"))
			ada, bob := h.newPerson(admin, "ada@example.com", "admin"), h.newPerson(admin, "bob@example.com", "member")
			h.newSprite("acme", "adas", ada.id)
			h.newSprite("acme", "bobs", bob.id)
			equal(t, "what works on another host", other.working(ada), 4)

			h.failAfter(writes)
			done, err := h.RemoveMember(ctx, admin, "Ada@example.com")
			restarted := startHost(t, s)
			equal(t, "what works here", h.working(ada), 0)
			equal(t, "what works after a restart", restarted.working(ada), 0)
			time.Sleep(20 * time.Second)
			equal(t, "what works on the other host", other.working(ada), 0)
			equal(t, "what works of another's", restarted.working(bob), 4)

			if isDone = err == nil; isDone {
				equal(t, "the reply", fmt.Sprint(len(done.Tokens), len(done.SignIns), len(done.SSHKeys), done.Connectors, done.Sprites), "1 1 1 [ada] [adas]")
			} else {
				wantErr(t, errOf(restarted.AddMember(ctx, admin, "ada@example.com", "", "")), ErrConflict, "half removed")
				must(restarted.RemoveMember(ctx, admin, ada.id))
			}
			equal(t, "connectors", len(must(restarted.Connectors.List(ctx, "acme"))), 1)
			equal(t, "keys", len(must(restarted.Keys.List(ctx, admin))), 1)
			equal(t, "the first token, and Bob's token and sign-in", len(must(restarted.Tokens.List(ctx, admin))), 3)
			equal(t, "the id is used again", must(restarted.AddMember(ctx, admin, "ada@example.com", "", "admin")).ID == ada.id, false)
			equal(t, "what works once she is back", restarted.working(ada), 0)
		})
	}
}

func TestATokenHasItsMembersRole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, ctx := startHost(t, storetest.NewMemory()), t.Context()
		ada, bob := h.newPerson(operator, "ada@example.com", "admin"), h.newPerson(operator, "bob@example.com", "")
		second := h.mint(h.who(ada.token), "")
		equal(t, "an admin of default is the operator", h.who(second).IsOperator(), true)
		must(h.ChangeMember(ctx, operator, ada.id, Change{Role: new("member")}))
		who := h.who(second)
		equal(t, "after a demotion", who.Admin || who.Member != ada.id, false)

		equal(t, "her two tokens and her sign-in", len(must(h.Tokens.List(ctx, who))), 3)
		equal(t, "the key of her other token", len(must(h.Keys.List(ctx, who))), 1)
		_, _, err := h.Tokens.Mint(ctx, who, auth.Request{Name: "test", Member: bob.id})
		wantErr(t, err, auth.ErrForbidden, "only an admin")
		wantErr(t, h.Tokens.Revoke(ctx, who, h.who(bob.token).TokenID), auth.ErrNotFound, "")
		wantErr(t, errOf(h.ChangeMember(ctx, who, ada.id, Change{Role: new("admin")})), auth.ErrForbidden, "")
		wantErr(t, errOf(h.AddMember(ctx, who, "eve@example.com", "", "")), auth.ErrForbidden, "")
		wantErr(t, errOf(h.RemoveMember(ctx, who, bob.id)), auth.ErrForbidden, "")
		wantErr(t, h.Tokens.Revoke(ctx, who, h.who(ada.token).TokenID), nil, "")
		equal(t, "what works of Bob's", h.working(bob), 4)
	})
}

func TestMembersAreChecked(t *testing.T) {
	h, ctx := startHost(t, storetest.NewMemory()), t.Context()
	equal(t, "an email", must(h.AddMember(ctx, operator, " Kay@Example.COM\n", "", "")).Email, "kay@example.com")
	wantErr(t, errOf(h.AddMember(ctx, operator, "KAY@example.com", "", "")), ErrConflict, "already")
	wantErr(t, errOf(h.Member(ctx, catalog.DefaultOrg, "\u212aay@example.com")), ErrNotFound, "")
	for _, email := range []string{"", "ada", "Ada <ada@example.com>", "a@b.c, d@e.f", "a\x1b@b.c", "a\u202e@b.c", strings.Repeat("a", 251) + "@b.c"} {
		wantErr(t, errOf(h.AddMember(ctx, operator, email, "", "")), ErrInvalid, "not an email")
	}
	wantErr(t, errOf(h.AddMember(ctx, operator, "a@b.c", "a\nb", "")), ErrInvalid, "printable")
	wantErr(t, errOf(h.AddMember(ctx, operator, "a@b.c", "", "owner")), ErrInvalid, "no role")
	must(h.AddMember(ctx, operator, "a@b.c", "", ""))
	wantErr(t, errOf(h.ChangeMember(ctx, operator, "a@b.c", Change{Email: new("kay@example.com")})), ErrConflict, "already")
	wantErr(t, errOf(h.ChangeMember(ctx, operator, "a@b.c", Change{Role: new("")})), ErrInvalid, "no role")
}

func TestANewOrgInheritsNothingWhereverTheDeletionIsCutShort(t *testing.T) {
	for writes, isDone := 1, false; !isDone && !t.Failed(); writes++ {
		synctest.Test(t, func(t *testing.T) {
			s, ctx := storetest.NewMemory(), t.Context()
			h := startHost(t, s)
			first := h.newOrg("acme")
			admin := h.who(first)
			ada, id := h.newPerson(admin, "ada@example.com", "admin"), h.newSprite("acme", "web", "")
			neighbour := h.newPerson(h.who(h.newOrg("acme-2")), "ada@example.com", "admin")

			wantErr(t, h.DeleteOrg(ctx, admin, "acme"), auth.ErrForbidden, "operator")
			wantErr(t, h.DeleteOrg(ctx, operator, "acme"), ErrConflict, "has sprites (`hob list`), connectors")
			must(h.Catalog.Delete(ctx, "acme", "web", time.Hour))
			wantErr(t, h.Connectors.Remove(ctx, "acme", ada.connector), nil, "")
			wantErr(t, h.DeleteOrg(ctx, operator, "acme"), ErrConflict, "destroyed sprites")
			wantErr(t, h.Catalog.Purge(ctx, id), nil, "")
			equal(t, "what works after the refusals", h.working(ada), 3)

			h.failAfter(writes)
			isDone = h.DeleteOrg(ctx, operator, "acme") == nil
			h = startHost(t, s)
			equal(t, "what works", h.working(ada), 0)
			if !isDone {
				_, _, _, err := h.CreateOrg(ctx, operator, "acme", false)
				wantErr(t, err, ErrConflict, "half deleted")
				wantErr(t, h.DeleteOrg(ctx, operator, "acme"), nil, "")
			}
			heir := h.who(h.newOrg("acme"))
			wantErr(t, errOf(h.Tokens.Authenticate(ctx, first)), auth.ErrUnauthenticated, "")
			equal(t, "documents", len(storetest.Keys(t, s, "documents/acme/")), 0)
			equal(t, "tokens", len(must(h.Tokens.List(ctx, heir))), 1)
			equal(t, "what works in the new one", h.working(ada), 0)
			equal(t, "what works next door", h.working(neighbour), 4)
		})
	}
}

func TestWhatIsMadeDuringADeletionIsNotInherited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := storetest.NewMemory(), t.Context()
		h, other := startHost(t, s), startHost(t, s)
		token, isFirst := h.newOrg("acme"), true
		var id string
		h.link.Inject(func(op storetest.Op, _ string) storetest.Fault {
			if op == storetest.Put && isFirst {
				isFirst, id = false, other.newSprite("acme", "web", "")
			}
			return storetest.None
		})
		wantErr(t, h.DeleteOrg(ctx, operator, "acme"), ErrConflict, "sprites")
		equal(t, "the organization is open again", h.who(token).Org, "acme")

		must(h.Catalog.Delete(ctx, "acme", "web", 0))
		wantErr(t, h.Catalog.Purge(ctx, id), nil, "")
		wantErr(t, h.DeleteOrg(ctx, operator, "acme"), nil, "")
		other.newSprite("acme", "late", "")
		_, _, _, err := h.CreateOrg(ctx, operator, "acme", false)
		wantErr(t, err, ErrConflict, "would inherit")
		_, _, _, err = h.CreateOrg(ctx, operator, "acme", true)
		wantErr(t, err, nil, "")
		wantErr(t, h.DeleteOrg(ctx, operator, "acme"), ErrConflict, "sprites")
	})
}

func TestNoCopyInMemoryOutlastsItsOrg(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type settings struct{ Webhook string }
		h, ctx := startHost(t, storetest.NewMemory()), t.Context()
		h.newOrg("acme")
		document := must(catalog.NewOrgDocuments[settings](ctx, h.Catalog, "settings", "")).Of("acme")
		must(document.Update(ctx, func(s *settings) error { s.Webhook = "https://old.example.com"; return nil }))
		wantErr(t, h.DeleteOrg(ctx, operator, "acme"), nil, "")
		h.newOrg("acme")
		equal(t, "the new one's settings", *document.Known(), settings{})
	})
}

func TestAFailedReadDoesNotOpenAHalfDeletedOrg(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, ctx := startHost(t, storetest.NewMemory()), t.Context()
		token := h.newOrg("acme")
		wantErr(t, h.Catalog.MarkOrg(ctx, must(h.Catalog.Org(ctx, "acme")), true), nil, "")
		h.link.Inject(storetest.Always(storetest.Fail, "documents/acme/grants"))
		equal(t, "the deletion fails", h.DeleteOrg(ctx, operator, "acme") != nil, true)
		wantErr(t, errOf(h.Tokens.Authenticate(ctx, token)), auth.ErrUnauthenticated, "deleted")
	})
}
