package policy

import (
	"math/rand/v2"
	"testing"
)

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// withLimit sets one limit that l lacks, or lengthens its prefix.
func withLimit(random *rand.Rand, l Limits) Limits {
	switch kind := random.IntN(5); {
	case kind == 0:
		l.Prefix += oneOf(random, "ci-", "a", "priming-")
	case kind == 1 && l.Sprite == "":
		l.Sprite, l.SpriteID = oneOf(random, "ci-a", "web"), oneOf(random, "1", "2")
	case kind == 2 && l.Label == "":
		l.Label = oneOf(random, "red", "blue")
	case kind == 3:
		l.MaxSprites = 3
	case kind == 4:
		l.ReadOnly = true
	}
	return l
}

func TestAddingALimitNeverWidens(t *testing.T) {
	var subjects []Subject
	for _, name := range []string{"ci-a", "ci-ci-", "web", "abc", "*", "priming-aaaaaaaaaaaaaaaaaaaaaaaaaa"} {
		for _, labels := range [][]string{nil, {"red"}, {"red", "blue"}} {
			subjects = append(subjects, Subject{ID: "1", Name: name, Labels: labels}, Subject{ID: "2", Name: name, Labels: labels})
		}
	}
	for seed := range uint64(300) {
		random, wide := rand.New(rand.NewPCG(seed, 0)), Limits{}
		for range 6 {
			narrow := withLimit(random, wide)
			for need := range ToOperate + 2 {
				if narrow.Permit(need).Allow && !wide.Permit(need).Allow {
					t.Fatalf("seed %d: need %d is met with %s, and not with %s", seed, need, narrow, wide)
				}
			}
			for _, s := range subjects {
				switch owns := Covers(narrow.Scope(), s.Name); {
				case narrow.Reaches(s) && !wide.Reaches(s), narrow.Names(s.Name).Allow && !wide.Names(s.Name).Allow, owns && !Covers(wide.Scope(), s.Name):
					t.Fatalf("seed %d: %+v is within %s, and not within %s", seed, s, narrow, wide)
				case owns && !narrow.Reaches(s), narrow.Reaches(s) && !narrow.Names(s.Name).Allow:
					t.Fatalf("seed %d: with %s, the name of %+v says otherwise than the sprite", seed, narrow, s)
				}
			}
			wide = narrow
		}
	}
}

func TestWhatEachLimitPermits(t *testing.T) {
	// The letters are the needs in order, after the zero value and before one that is unknown.
	for limits, want := range map[Limits]string{
		{}:                             "-rumkoMctAO-",
		{MaxSprites: 1}:                "-rumkoMc----",
		{Prefix: "ci-"}:                "-rumk-------",
		{Label: "red"}:                 "-rum--------",
		{Sprite: "web", SpriteID: "1"}: "-ru---------",
		{ReadOnly: true}:               "-r---oM-----",
	} {
		for need, letter := range want {
			if got := limits.Permit(Need(need)); got.Allow != (letter != '-') || got.Why == "" {
				t.Errorf("with %s, need %d: %+v", limits, need, got)
			}
		}
	}
	if (Limits{Sprite: "web", SpriteID: "1"}).Reaches(Subject{Name: "web", ID: "2"}) {
		t.Error("a later sprite of the name is within reach")
	}
}
