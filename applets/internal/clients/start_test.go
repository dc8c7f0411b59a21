package clients

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func launch(extra ...string) Launch {
	return Launch{
		Display: "Coder", Worktree: "/p/w", Dir: "/state", Instructions: "Be a coder.",
		Prompt: "Read your role.", Commands: []string{"ready_for_next.sh", "git commit"}, Extra: extra,
	}
}

func command(t *testing.T, name string, l Launch) []string {
	t.Helper()
	c, ok := Lookup(name)
	if !ok {
		t.Fatalf("%s is not known", name)
	}
	return c.Command(l).Args
}

func TestEveryClientGetsThePromptAndTheUsersArguments(t *testing.T) {
	for _, name := range Names() {
		args := command(t, name, launch("--model", "a b"))
		if at := slices.Index(args, "--model"); args[0] != name || at < 0 || args[at+1] != "a b" ||
			!strings.Contains(fmt.Sprint(args), "Read your role.") {
			t.Errorf("%s is started as %q", name, args)
		}
	}
	if _, ok := Lookup("cat"); ok {
		t.Error("cat is a known client")
	}
}

func TestOurOptionGivesWayToTheUsers(t *testing.T) {
	for _, c := range []struct{ client, extra, ours string }{
		{"claude", "--permission-mode=plan", "acceptEdits"},
		{"claude", "--dangerously-skip-permissions", "acceptEdits"},
		{"claude", "--append-system-prompt", "/state/role.md"},
		{"gemini", "-y", "auto_edit"},
		{"codex", "--remote", "--no-daemon"},
		{"grok", "--permission-mode", "acceptEdits"},
	} {
		if !slices.Contains(command(t, c.client, launch()), c.ours) || slices.Contains(command(t, c.client, launch(c.extra)), c.ours) {
			t.Errorf("%s should get %s only without %s", c.client, c.ours, c.extra)
		}
	}
}

func TestCommandsAreGrantedOneByOne(t *testing.T) {
	for name, rule := range map[string]string{
		"claude": "Bash(@ *)", "copilot": "--allow-tool=shell(@)", "gemini": `"@"`,
	} {
		c, _ := Lookup(name)
		grants := fmt.Sprint(c.Command(launch()))
		for prefix, want := range map[string]bool{"ready_for_next.sh": true, "git commit": true, "git": false, "git push": false} {
			if got := strings.Contains(grants, strings.Replace(rule, "@", prefix, 1)); got != want {
				t.Errorf("%s may run %s: %t", name, prefix, got)
			}
		}
	}
}

func TestEveryClientGetsTheInstructions(t *testing.T) {
	for _, c := range All() {
		for _, headless := range []bool{false, true} {
			l := launch()
			l.Headless = headless
			if got := fmt.Sprint(c.Command(l)); !strings.Contains(got, l.Instructions) {
				t.Errorf("%s is started as %s", c.Name, got)
			}
		}
	}
}

func TestDialogsAreSkippedInTheSandbox(t *testing.T) {
	for name, skip := range map[string]string{"claude": "bypassPermissions", "copilot": "--allow-all",
		"codex": "--dangerously-bypass-approvals-and-sandbox", "gemini": "yolo", "opencode": "--auto"} {
		l := launch()
		if slices.Contains(command(t, name, l), skip) {
			t.Errorf("%s gets %s outside the sandbox", name, skip)
		}
		if l.Sandboxed = true; !slices.Contains(command(t, name, l), skip) {
			t.Errorf("%s does not get %s in the sandbox", name, skip)
		}
	}
}
