package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"swarmbox/protocol"
)

// asSaved returns a file as editors and people also leave it.
func asSaved(clean string) []string {
	return []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.TrimSpace(clean), clean + "\n\n# The end.\n",
		"  " + strings.ReplaceAll(clean, "\n", " \n  ")}
}

func TestWindows(t *testing.T) {
	want := []Window{
		{Line: 1, Role: "coder", Agent: "codex", Worktree: "master", Mode: TaskMode, Args: []string{}},
		{Line: 2, Role: "QA", Agent: "./my agent", Worktree: "qa-1", Mode: BatchMode,
			Args: []string{"--say", `it's "$x" \n`, "", "a#b"}},
	}
	for _, text := range asSaved("window coder codex master # first\nWindow\tQA './my agent' qa-1 Batch --say \"it's \\\"$x\\\" \\n\" '' a#b\n") {
		if got, faults := ParseWindows([]byte(text)); len(faults) > 0 || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %#v\n%s", text, got, faults)
		}
	}
}

func TestRoles(t *testing.T) {
	want := Roles{NewRole("code-review", "master", "/my project", "codex", TaskMode), NewRole("QA", "QA", "/w", "", BatchMode)}
	for _, text := range asSaved("code-review\tmaster\t/my project/\tswarmforge-code-review\tCode Review\tcodex\nQA\tQA\t/w\t\t\t\tbatch\tmore\n") {
		if got, faults := ParseRoles([]byte(text)); len(faults) > 0 || !slices.Equal(got, want) {
			t.Errorf("%q: got %v\n%s", text, got, faults)
		}
	}
}

func TestSettings(t *testing.T) {
	want := Settings{Audit: true, DoneReport: true, BatchAll: true, Stale: 48 * time.Hour, Remind: 90 * time.Second,
		Chain: protocol.Chain{Roles: []string{"a", "b"}, ReturnAll: true},
		wake:  map[string]protocol.WakeMode{"": protocol.WakeBell, "b": protocol.WakeOff}}
	for _, text := range asSaved("Audit ON\ndone report # why\nbatch\tall\nstale 2d\nremind 1m30s\nchain a b\nreturn all\nwake bell\nwake b off\n") {
		if got, faults := ParseSettings([]byte(text), []string{"a", "b"}); len(faults) > 0 || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v\n%s", text, got, faults)
		}
	}
	if want.Wake("a") != protocol.WakeBell || want.Wake("b") != protocol.WakeOff || (Settings{}).Wake("a") != protocol.WakeType {
		t.Error("a role's own setting comes first, then the general one, then the default")
	}
}

func TestConfigurationFaults(t *testing.T) {
	windows := func(text string) protocol.Faults { _, faults := ParseWindows([]byte(text)); return faults }
	roles := func(text string) protocol.Faults { _, faults := ParseRoles([]byte(text)); return faults }
	settings := func(text string) protocol.Faults {
		_, faults := ParseSettings([]byte(text), []string{"a", "b"})
		return faults
	}
	tooMany := func(format string) (text string) {
		for i := range protocol.MaxRoles + 5 {
			text += fmt.Sprintf(format, i)
		}
		return text
	}
	for _, c := range []struct {
		faults protocol.Faults
		want   string
	}{
		{windows(""), "defines no role"},
		{windows("window a cat"), "a role, an agent and a worktree are needed"},
		{windows("window a.b cat a"), "only letters, digits"},
		{windows("window " + strings.Repeat("a", 65) + " cat a"), "the limit is 64"},
		{windows("window a cat 'a b'"), "cannot name a branch"},
		{windows("window a cat a task “two words”"), "typographic quote"},
		{windows("window a cat a \\"), "ends in a backslash"},
		{windows("window a cat a\rwindow b cat b\r"), "carriage return"},
		{windows("\xff\xfew\x00"), "not UTF-8"},
		{windows(tooMany("window r%d cat master\n")), "Line 257: there are more than the limit of 256"},
		{roles(""), "lists no role"},
		{roles("a master /p"), "separated by tabs"},
		{roles("../a\tmaster\t/p"), "cannot be a role's name"},
		{roles("a\tmaster\t/p\na\tb\t/q"), "Line 2: role `a` is repeated"},
		{roles(tooMany("r%d\tmaster\t/p\n")), "limit of 256"},
		{settings("audit"), "takes one value"},
		{settings("audit=on"), "did you mean `audit`"},
		{settings("audit on\naudit off"), "Line 2: `audit` is repeated from line 1"},
		{settings("stale 0s"), "above zero"},
		{settings("remind -1m"), "not a duration"},
		{settings("wake c off"), "unknown role `c`"},
		{settings("wake a of"), "did you mean `off`"},
		{settings("chain a"), "at least 2"},
		{settings("chain a b a"), "twice"},
	} {
		if len(c.faults) != 1 || !strings.Contains(c.faults.String(), c.want) {
			t.Errorf("want only %q, got\n%s", c.want, c.faults)
		}
	}
}

func FuzzRoles(f *testing.F) {
	f.Add("a\tmaster\t/p\tswarmforge-a\tA\tcodex\tbatch\r\nb\tb\t/p/.worktrees/b")
	f.Fuzz(func(t *testing.T, text string) {
		if roles, faults := ParseRoles([]byte(text)); len(faults) == 0 {
			if again, faults := ParseRoles(roles.Bytes()); len(faults) > 0 || !slices.Equal(again, roles) {
				t.Fatalf("%q reads back as %q\n%s", roles, again, faults)
			}
		}
	})
}

// Whatever swarmforge.conf allows, roles.tsv can hold.
func FuzzWindows(f *testing.F) {
	f.Add("window a 'b c' master batch \"d\\\"\" # e\nwindow é f g")
	f.Add("window a ' ' a")
	f.Fuzz(func(t *testing.T, text string) {
		windows, faults := ParseWindows([]byte(text))
		if len(faults) > 0 {
			return
		}
		var roles Roles
		for _, w := range windows {
			roles = append(roles, NewRole(w.Role, w.Worktree, "/p", w.Agent, w.Mode))
		}
		if again, faults := ParseRoles(roles.Bytes()); len(faults) > 0 || !slices.Equal(again, roles) {
			t.Fatalf("%q reads back as %q\n%s", roles, again, faults)
		}
	})
}

func FuzzWords(f *testing.F) {
	f.Add(`a 'b c' "d\"" e\ f #g`)
	f.Fuzz(func(t *testing.T, line string) {
		words, err := splitWords(line)
		if err != nil {
			return
		}
		var quoted []string
		for _, word := range words {
			quoted = append(quoted, ShellWord(word))
		}
		if again, err := splitWords(strings.Join(quoted, " ")); err != nil || !slices.Equal(again, words) {
			t.Fatalf("%q reads back as %q (%v)", words, again, err)
		}
	})
}

func FuzzSettings(f *testing.F) {
	f.Add("audit on\nchain a b\nwake a off\nstale 1d # x")
	f.Fuzz(func(t *testing.T, text string) {
		checked, faults := ParseSettings([]byte(text), []string{"a", "b"})
		if len(faults) > 0 {
			return
		}
		// The helpers read the published file without the roles.
		if published, faults := ParseSettings([]byte(text), nil); len(faults) > 0 || !reflect.DeepEqual(published, checked) || checked.Stale < 0 {
			t.Fatalf("checked %+v, published %+v\n%s", checked, published, faults)
		}
	})
}
