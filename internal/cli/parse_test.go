package cli

import (
	"net"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/hob/hob/internal/typed"
)

func TestEnvFile(t *testing.T) {
	text, err := typed.Read(".env", strings.NewReader("\ufeff"+strings.ReplaceAll(`# comment
PLAIN=pa$SWORD#1
  export SPACED = two words # comment
EMPTY= # comment

SINGLE='a\n"b" # c'
DOUBLE="a\n\"b\"\\ C:\dir" # comment
PEM="line 1
line 2"
LAST=a=b`, "\n", "\r\n")))
	if err != nil {
		t.Fatal(err)
	}
	got, err := parseEnvFile(text)
	want := map[string]string{
		"PLAIN": "pa$SWORD#1", "SPACED": "two words", "EMPTY": "", "SINGLE": `a\n"b" # c`, "DOUBLE": "a\n\"b\"\\ C:\\dir",
		"PEM": "line 1\nline 2", "LAST": "a=b",
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestEnvFileCopiedFromAWebPageOrJoined(t *testing.T) {
	got, err := parseEnvFile(strings.ReplaceAll("export A = 1 # c\nB= 'x y' # c\n\ufeffC=3", " ", "\u00a0"))
	if diff := cmp.Diff(map[string]string{"A": "1", "B": "x\u00a0y", "C": "3"}, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestSelectionErrorsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"sprite\": \"web\";\n}": "line 2 is not valid JSON: invalid character ';'", "{\n": "unexpected EOF", "": "it is empty",
		"// mine\n{}": "names no sprite", `{"name":"web"}`: "the keys are organization, sprite", `{"sprite":1}`: "names no sprite",
	} {
		if _, err := new(app).parseSelection(".sprite", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v; want %q", text, err, want)
		}
	}
}

func TestEnvFileErrorsGiveTheLineAndNoSecret(t *testing.T) {
	for _, line := range []string{"hunter2", "KEY: hunter2", `KEY="hunter2`, `KEY='a' hunter2`, "KEY=“hunter2”", "1KEY=hunter2"} {
		_, err := parseEnvFile("A=1\n\n" + line + "\nB=2\n")
		if err == nil || !strings.HasPrefix(err.Error(), "line 3:") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func TestEnvLists(t *testing.T) {
	for list, want := range map[string][]string{
		"A=1,B=2": {"A=1", "B=2"}, "HOSTS=a,b": {"HOSTS=a,b"}, `DSN=host=a\,port=1,B=`: {"DSN=host=a,port=1", "B="},
	} {
		if got := splitEnvList(list); !slices.Equal(got, want) {
			t.Errorf("splitEnvList(%q) = %q", list, got)
		}
	}
}

func TestMemorySizes(t *testing.T) {
	for text, want := range map[string]int{
		"4G": 4096, "4GiB": 4096, "4gi": 4096, "512m": 512, "20 GB": 20480, "1.5G": 1536, "2048": 2048,
		"": 0, "0": 0, "-1G": 0, "1,5G": 0, "1e9": 0, "9999999T": 0,
	} {
		if got, err := parseMemory(text); got != want || (err == nil) != (want != 0) {
			t.Errorf("parseMemory(%q) = %d, %v", text, got, err)
		}
	}
}

func TestPortPairs(t *testing.T) {
	for text, want := range map[string]portPair{
		"80": {"127.0.0.1:80", "localhost:80"}, "0:80": {"127.0.0.1:0", "localhost:80"}, "1:db:2": {"127.0.0.1:1", "db:2"},
		"1:[::1]:2": {"127.0.0.1:1", "[::1]:2"}, "0": {}, "1:": {}, ":1": {}, "0.0.0.0:80": {}, "1:65536": {},
	} {
		if got, err := parsePortPair(text); got != want || (err == nil) != (want != portPair{}) {
			t.Errorf("parsePortPair(%q) = %v, %v", text, got, err)
		}
	}
}

func TestRemotePaths(t *testing.T) {
	for arg, want := range map[string]string{"web:": "web .", "web:~/a": "web ./a", "./web:a": " ./web:a", "/a": " /a", "~a": " ~a"} {
		if sprite, path := splitRemote(arg); strings.Join(sprite, "")+" "+path != want {
			t.Errorf("splitRemote(%q) = %q, %q", arg, sprite, path)
		}
	}
}

func FuzzEnvFile(f *testing.F) {
	f.Add("export A='1'\nB=\"2\\n\" # c\nC=3")
	f.Fuzz(func(t *testing.T, text string) {
		env, _ := parseEnvFile(text)
		for name, value := range env {
			quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value)
			if again, err := parseEnvFile(name + `="` + quoted + `"`); err != nil || again[name] != value {
				t.Fatalf("%s=%q came back as %q, %v", name, value, again, err)
			}
		}
	})
}

func FuzzArguments(f *testing.F) {
	for _, seed := range []string{"1:db:2", "4 GiB", `A=1\,B=2,C=3`, "\x1b[2J\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if pair, err := parsePortPair(text); err == nil {
			if host, _, _ := net.SplitHostPort(pair.Local); host != loopback {
				t.Errorf("%q listens on %s", text, pair.Local)
			}
		}
		if mib, err := parseMemory(text); err == nil && mib < 1 {
			t.Errorf("%q is %d MiB", text, mib)
		}
		if joined := strings.Join(splitEnvList(text), ","); joined != strings.ReplaceAll(text, `\,`, ",") {
			t.Errorf("%q became %q", text, joined)
		}
		if strings.ContainsFunc(escape(text), unicode.IsControl) {
			t.Errorf("escape(%q) = %q", text, escape(text))
		}
	})
}
