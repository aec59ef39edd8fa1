package e2e

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hob/hob/client"
)

// buildLog runs a build that must succeed, and returns what it printed.
func buildLog(u cliUser, args ...string) string {
	u.t.Helper()
	result := u.run(nil, slices.Concat([]string{"image", "build"}, args)...)
	if result.code != 0 {
		u.t.Fatalf("build %q: exit %d\n%s", args, result.code, result.stderr)
	}
	return result.stderr
}

var buildMark = regexp.MustCompile(`(?m)^ran (\w+)$`)

// buildRan lists the steps that ran, by what they themselves printed.
func buildRan(log string) string {
	var ran []string
	for _, match := range buildMark.FindAllStringSubmatch(log, -1) {
		ran = append(ran, match[1])
	}
	return strings.Join(ran, " ")
}

// buildOutput runs a command in a new sprite of an image.
func buildOutput(u cliUser, image string, command ...string) string {
	u.t.Helper()
	name := newName()
	u.ok("create", name, "--image", image, "--skip-console")
	defer u.ok("destroy", "-s", name, "--force")
	return u.ok(slices.Concat([]string{"exec", "-s", name, "--"}, command)...)
}

func TestBuildRunsOnlyWhatChanged(t *testing.T) {
	u, name := shared(t).cliUser(t, ""), newName()
	dockerfile := "FROM base\nUSER root\nRUN echo ran first; echo " + name + " >/first\nWORKDIR /app\nCOPY src .\nENV WHO=world PATH=/app/bin:$PATH\nRUN echo ran second; cat note >copy\n"
	build := func(last string) string {
		u.write(name+"/Dockerfile", dockerfile+last, 0o644)
		return buildLog(u, "-f", name+"/Dockerfile")
	}
	u.write(name+"/src/note", "one\n", 0o644)
	u.write(name+"/.dockerignore", "**/*.log\n", 0o644)

	u.write(name+"/Dockerfile", dockerfile+"RUN echo half >/half; echo why >&2; exit 7\n", 0o644)
	failed := u.run(nil, "image", "build", "./"+name)
	equal(t, "exit of a failed build", failed.code, 1)
	equal(t, "steps of the first build", buildRan(failed.stderr), "first second")
	contains(t, "its error", failed.stderr, "why\nhob: line 8: RUN echo half >/half; echo why >&2; exit 7: exit code 7\n")
	if _, err := shared(t).Client.Image(within(t), name); err == nil {
		t.Error("the failed build made an image")
	}

	log := build("RUN echo ran last")
	equal(t, "steps after the last has changed", buildRan(log), "last")
	contains(t, "their count", log, "Steps: 1 run, 4 cached.")

	u.write(name+"/src/note", "one\n", 0o644)
	u.write(name+"/src/debug.log", "ignored", 0o644)
	u.write(name+"/unused", "not copied", 0o644)
	contains(t, "a build after changes that do not count", build("RUN echo ran last\nUSER sprite"), "Steps: 0 run, 5 cached.")

	u.write(name+"/src/note", "two\n", 0o644)
	equal(t, "steps after a file has changed", buildRan(build("RUN echo ran last\nUSER sprite")), "second last")
	equal(t, "a sprite of it", buildOutput(u, name, "bash", "-lc", `cat /first copy; echo $WHO $PWD $USER ${PATH%%:*}; ls; test ! -e /half`),
		name+"\ntwo\nworld /app sprite /app/bin\ncopy\nnote")
}

func TestBuildRefusesBeforeAnythingRuns(t *testing.T) {
	h := shared(t)
	u := h.cliUser(t, "")
	refused := func(dockerfile string, want ...string) {
		t.Helper()
		result := u.run(strings.NewReader(dockerfile), "image", "build", "-f", "-", "-t", "refused")
		if result.code == 0 || strings.Contains(result.stderr, "[1/") {
			t.Errorf("%q: %+v", dockerfile, result)
		}
		for _, text := range want {
			contains(t, "the refusal", result.stderr, text)
		}
	}
	const start = "FROM base\nRUN true\n"
	refused(start+"ONBUILD RUN true\nRUN --mount=type=secret,id=a true\nADD https://example.com/a /\nCOPY --bogus a b\nRUM true",
		"line 3: ONBUILD is not supported", "line 4: RUN --mount=type=secret", "line 5: ADD from a URL", "line 6: unknown flag: --bogus", "line 7: unknown instruction: RUM")
	refused(start+"COPY absent /", `line 3: there is no "absent" in the context`)
	refused(start+"FROM --platform=linux/s390x base", "line 3: FROM --platform=linux/s390x")
	refused("FROM @a/absent", "line 1: there is no image")

	u.fails(2, "say what to build", "image", "build")
	u.fails(2, "--no-cache is for a Dockerfile", "image", "build", "base", "--no-cache")
	u.fails(2, "--if-missing is for hob's own", "image", "build", ".", "--if-missing")
	u.fails(1, "name the Dockerfile with -f", "image", "build", ".")

	for body, want := range map[string]string{
		"":          `needs a "name"`,
		"FROM base": "one line of JSON",
		`{"name":"a","dockerfile":"FROM base\nONBUILD RUN a"}`:       "line 2: ONBUILD",
		`{"name":"a","dockerfile":"FROM base","cpus":999}`:           "cpus is 999",
		`{"name":"a","dockerfile":"FROM base"}` + "\nthis is no tar": "cannot read the context as a tar",
	} {
		reply := h.api(t, apiRequest{route: "POST /v1/images/build", body: body})
		contains(t, body, apiJSON[client.ErrorBody](t, reply, http.StatusBadRequest).Message, want)
	}
}
