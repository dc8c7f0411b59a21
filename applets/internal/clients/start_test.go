package clients

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func launch(extra ...string) Launch {
	return Launch{
		Display: "Coder", Worktree: "/p/w", GitDir: "/p/.git/worktrees/w", GitCommonDir: "/p/.git",
		Prompt: "Read your role.", PromptFile: "/p/w/prompt", Helpers: []string{"ready_for_next.sh"}, Extra: extra,
	}
}

func command(t *testing.T, name string, l Launch) []string {
	t.Helper()
	c, ok := Lookup(name)
	if !ok {
		t.Fatalf("%s is not known", name)
	}
	args, _ := c.Command(l)
	return args
}

func TestEveryClientGetsThePromptAndTheUsersArguments(t *testing.T) {
	for _, name := range Names() {
		args := command(t, name, launch("--model", "a b"))
		if at := slices.Index(args, "--model"); args[0] != name || at < 0 || args[at+1] != "a b" || !slices.Contains(args, "Read your role.") {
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
		{"claude", "--append-system-prompt", "/p/w/prompt"},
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
		grants := fmt.Sprint(command(t, name, launch()), c.Files(launch()))
		for prefix, want := range map[string]bool{"ready_for_next.sh": true, "git commit": true, "git": false, "git push": false} {
			if got := strings.Contains(grants, strings.Replace(rule, "@", prefix, 1)); got != want {
				t.Errorf("%s may run %s: %t", name, prefix, got)
			}
		}
	}
}

func TestCodexMayWriteGitsFolderButNotItsHooks(t *testing.T) {
	root := launch()
	root.GitDir, root.GitCommonDir = `/"é\/.git`, `/"é\/.git`
	for want, l := range map[string]Launch{
		`{"/p/.git"="write","/p/.git/worktrees/w"="write","/p/.git/hooks"="read","/p/.git/config"="read"}`: launch(),
		`{"/\u0022é\u005C/.git"="write","/\u0022é\u005C/.git/hooks"="read",`:                               root,
	} {
		if args := strings.Join(command(t, "codex", l), " "); !strings.Contains(args, want) {
			t.Errorf("no %s in %s", want, args)
		}
	}
}
