package agent

import (
	"fmt"
	"strings"
	"testing"
)

func TestAccountsAreReadAsDockerReadsThem(t *testing.T) {
	for spec, want := range map[string]string{
		"":             "root 0 0 [0] /root <nil>",
		"sprite":       "sprite 1001 1002 [1002 27] /home/sprite <nil>",
		"1001":         "sprite 1001 1002 [1002 27] /home/sprite <nil>",
		"sprite:other": "sprite 1001 28 [28] /home/sprite <nil>",
		"sprite:":      "sprite 1001 1002 [1002 27] /home/sprite <nil>",
		":27":          "root 0 27 [27] /root <nil>",
		"65532":        "65532 65532 0 [0] / <nil>",
		"65532:65533":  "65532 65532 65533 [65533] / <nil>",
		"sprite:gone":  `sprite 1001 1002 [1002 27] /home/sprite there is no group "gone" in /etc/group`,
		"gone":         `root 0 0 [0] /root there is no user "gone" in /etc/passwd`,
		"4294967295":   `root 0 0 [0] /root there is no user "4294967295" in /etc/passwd`,
	} {
		a, err := resolveAccount(samplePasswd, sampleGroup, spec)
		if got := fmt.Sprint(a.name, " ", a.uid, a.gid, a.groups, " ", a.home, " ", err); got != want {
			t.Errorf("%q is %s, want %s", spec, got, want)
		}
	}
	if a, err := resolveAccount("", "", "root"); err != nil || a.uid != 0 {
		t.Errorf("root without /etc/passwd is %+v, %v", a, err)
	}
}

func TestNoNewPrivilegesRulesOutRootAndOthersGroups(t *testing.T) {
	const (
		users  = samplePasswd + "user:x:1000:1000::/home/user:/bin/sh\nhalt:x:7:0::/:\nadmin:x:8:8::/:\ntoor:x:0:9::/:\n"
		groups = "root:x:0:admin\nshadow:x:42:\ndocker:x:99:user\n" + sampleGroup
	)
	for _, c := range []struct {
		usual, asked string
		allowed      bool
	}{
		{"sprite", "user", true}, {"sprite", "user:docker", true}, {"sprite", "user:sudo", true},
		{"sprite", "root", false}, {"sprite", "toor", false}, {"sprite", ":1002", false},
		{"sprite", "user:root", false}, {"sprite", "user:0", false}, {"sprite", "user:shadow", false},
		{"sprite", "halt", false}, {"sprite", "admin", false}, {"sprite", "65532", false},
		{"65532", "65532", true}, {"65532:7", "65532:7", true}, {"65532", "root", false},
		{"root", "root", true}, {"root", "user:shadow", true},
	} {
		name, _, _ := strings.Cut(c.asked, ":")
		err := checkNoGain(parseAccount(users, groups, c.usual), parseAccount(users, groups, c.asked), parseAccount(users, groups, name).groups)
		if (err == nil) != c.allowed {
			t.Errorf("%s, where the image's user is %s: %v", c.asked, c.usual, err)
		}
	}
}
