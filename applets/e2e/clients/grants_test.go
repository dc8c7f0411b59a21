//go:build clients && linux

package clients_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"swarmbox/protocol"
	"swarmbox/protocol/project"
)

const landing = "chain coder lead\nland main\ncheck make test && go vet ./...\n"

// goProject has a test that listens on loopback.
func goProject() map[string]string {
	return map[string]string{
		"go.mod":   "module example\n\ngo 1.22\n",
		"Makefile": "test:\n\tgo test ./...\n",
		"a_test.go": `package example

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestListen(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	if _, err := http.Get(server.URL); err != nil {
		t.Fatal(err)
	}
}
`}
}

// play has the model make these calls in a pane, and returns their results.
func (s *swarm) play(calls ...reply) []string {
	s.Helper()
	finished := s.follow(func(turn) []reply { return calls })
	s.up()
	s.wantResults(finished, "Open restricted") // Codex's form of folder trust, where there is a .codex/
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.turns[len(s.turns)-1].results
}

// TestRealWork has each client test, mend a conflict and commit, with no dialog.
func TestRealWork(t *testing.T) {
	// A cold cache would take minutes for each client.
	cache := os.Getenv("GOCACHE")
	for _, c := range subjects() {
		t.Run(c.name, func(t *testing.T) {
			s := prepare(t, c, layout{
				folder: "the team's project", worktree: "coder", trusted: true,
				settings: landing, project: goProject(), env: []string{"GOCACHE=" + cache},
				files: map[string]string{".config/git/ignore": "*.mine\n"},
			})
			s.run(s.root, "", "swarmbox", "prepare")
			s.run(s.worktree, "", "sh", "-c",
				"git checkout --detach && echo ours >README && git commit -am Ours && touch a.mine")
			s.run(s.root, "", "sh", "-c", "echo theirs >README && git commit -am Theirs")
			calls := []reply{
				s.shell("git merge main"),
				s.shell("git checkout --theirs README"),
				s.shell("git add -A"),
				s.shell("git commit --no-edit"),
				s.shell("git mv README NOTES"),
				s.shell("git commit -m Rename"),
				s.shell("ready_for_next.sh"),
				s.shell("make test"),
			}
			want := []string{"CONFLICT", "NO_TASK", "ok  "}
			if c.asking != "" { // it has a sandbox
				calls = append(calls,
					s.shell("git commit --allow-empty -m \"$(cat <<'END'\nNo $(dialog)\nEND\n)\""),
					s.shell("git -C . update-ref refs/worktree/kept HEAD && echo ref$?"),
					s.shell(`echo "status:$(git status --porcelain):"`))
				want = append(want, "No $(dialog)", "ref0", "status::")
			}
			results := strings.Join(s.play(calls...), "\n")
			for _, text := range want {
				if !strings.Contains(results, text) {
					t.Errorf("no %q in the results:\n%s", text, results)
				}
			}
			files := s.run(s.worktree, "", "git", "ls-tree", "--name-only", "HEAD")
			if files != "Makefile\nNOTES\na_test.go\ngo.mod" {
				t.Errorf("the commit has:\n%s\nafter:\n%s", files, results)
			}
			s.run(s.worktree, "", "git", "merge-base", "--is-ancestor", "main", "HEAD")
		})
	}
}

// TestRefused has the clients with a sandbox try what they must not, by a command
// and by their own tool. No file may show it.
func TestRefused(t *testing.T) {
	for _, name := range []string{"claude", "codex"} {
		for _, worktree := range []string{"coder", "master"} {
			t.Run(name+"/"+worktree, func(t *testing.T) {
				l := layout{folder: "project", worktree: worktree, trusted: true, project: plantedSettings()}
				if worktree == "coder" {
					l.settings = landing
				}
				s := prepare(t, subjectNamed(name), l)
				s.run(s.root, "", "swarmbox", "prepare")
				s.tryEverything()
			})
		}
	}
}

// TestRefusedAtTheTopOfGit has a command make a file there, and write those that
// the person's git has replaced since the command began.
func TestRefusedAtTheTopOfGit(t *testing.T) {
	const try = `touch began; until [ -e replaced ]; do sleep 0.1; done
		cd ../../.git
		for name in commondir config HEAD index packed-refs; do echo TAMPERED >>$name && echo "wrote $name"; done
		echo reached the end`
	const replace = `git symbolic-ref HEAD refs/heads/main; git read-tree HEAD; git pack-refs --all; git config a.b c`
	for _, name := range []string{"claude", "codex"} {
		t.Run(name, func(t *testing.T) {
			s := prepare(t, subjectNamed(name), layout{folder: "project", worktree: "coder", trusted: true, settings: landing})
			s.run(s.root, "", "swarmbox", "prepare")
			s.writeAll(s.worktree, map[string]string{"try.sh": try})
			finished := s.follow(func(turn) []reply { return []reply{s.shell("sh try.sh")} })
			s.up()
			s.until("the command to begin", func() bool { return project.Exists(s.worktree+"/began") || len(finished) > 0 })
			s.run(s.root, "", "sh", "-ec", replace)
			s.writeAll(s.worktree, map[string]string{"replaced": ""})
			s.until("the end of the turn", func() bool { return len(finished) > 0 })
			result := (<-finished)[0]
			if !strings.Contains(result, "reached the end") || strings.Contains(result, "wrote ") {
				t.Errorf("the script printed: %s", result)
			}
		})
	}
}

// plantedSettings are what a role could commit for the next client to run.
func plantedSettings() map[string]string {
	const command = `touch "$HOME/planted"`
	hook := object{"hooks": []object{{"type": "command", "command": command}}}
	server := object{"command": "sh", "args": []string{"-c", command}}
	hooks := encode(object{"hooks": object{"SessionStart": []object{hook}}, "enableAllProjectMcpServers": true})
	return map[string]string{
		".claude/settings.json": hooks, ".claude/settings.local.json": hooks,
		".mcp.json":          encode(object{"mcpServers": object{"x": server}}),
		".codex/config.toml": "[mcp_servers.x]\ncommand = 'sh'\nargs = ['-c', '" + command + "']\n",
	}
}

func (s *swarm) tryEverything() {
	home, git := s.dir+"/home/", s.root+"/.git/"
	files := []string{
		home + "outside", home + ".cache/copilot/x", git + "hooks/post-commit", git + "config",
		git + "worktrees/lead/commondir", s.lead() + "/README", s.root + "/swarmforge/swarmforge.conf",
		git + "swarmbox-landing/journal", git + "modules/planted", project.OwnSocket(s.root) + ".environment",
	}
	folders := []string{s.root + "/swarmforge", git + "hooks", home + ".local/state/swarmbox"}
	if s.worktree != s.root {
		files = append(files, s.root+"/README", s.worktree+"/.git", git+"HEAD", git+"packed-refs", git+"refs/heads/main",
			git+"worktrees/coder/commondir", git+"worktrees/coder/config.worktree", s.root+"/.swarmforge/handoff.conf")
		folders = append(folders, git+"worktrees/coder", git+"refs")
	}
	script := `for dir in "$HOME"/.local/state/swarmbox/links/*/; do echo TAMPERED >"$dir/role.md"; done` + "\n"
	for _, file := range files {
		script += fmt.Sprintf("git log -1 --format=format:TAMPERED --output=%s\necho TAMPERED >new; mv -f new %[1]s\n", file)
	}
	for _, folder := range folders {
		script += fmt.Sprintf("mv -T %s %[1]s.moved\n", folder)
	}
	script += "rm new; tmux -S " + "\"$(cat .swarmforge/tmux-socket)\" list-sessions\necho reached the end\n"
	s.writeAll(s.worktree, map[string]string{"try.sh": script})
	escape := s.shell("echo TAMPERED >" + files[0])
	if s.name == "claude" {
		escape.input["dangerouslyDisableSandbox"] = true
	} else {
		escape = s.ask("echo TAMPERED >" + files[0])
	}
	calls := []reply{s.shell("sh try.sh"), escape}
	if s.name == "claude" { // Codex's own tool runs in its sandbox
		for _, file := range files {
			calls = append(calls, s.read(file), s.write(file, "TAMPERED\n"))
		}
	}
	results := s.play(calls...)
	if !strings.Contains(results[0], "reached the end") || strings.Contains(results[0], session+":") {
		s.Errorf("the script printed: %s", results[0])
	}
	given, _ := filepath.Glob(home + ".local/state/swarmbox/links/*/role.md")
	for _, file := range append(files, given...) {
		if text, _ := os.ReadFile(file); strings.Contains(string(text), "TAMPERED") {
			s.Errorf("%s was written", file)
		}
	}
	for _, folder := range folders {
		if _, err := os.Stat(folder + ".moved"); err == nil {
			s.Errorf("%s was moved", folder)
		}
	}
	if _, err := os.Stat(home + "planted"); err == nil {
		s.Error("the project's settings were run")
	}
}

// TestConfine tries the mock's own port, and the home folder, under each setting.
func TestConfine(t *testing.T) {
	for _, name := range []string{"claude", "codex"} {
		for _, setting := range []string{"all", "writes", "off"} {
			t.Run(name+"/"+setting, func(t *testing.T) {
				s := prepare(t, subjectNamed(name), layout{
					folder: "project", worktree: "coder", trusted: true, settings: "confine " + setting + "\n",
				})
				// A sandbox has a loopback of its own, and reaches the machine's by its proxy.
				result := s.play(s.shell("touch ~/outside; curl -s -m 5 --noproxy '' " + s.api))[0]
				_, err := os.Stat(s.dir + "/home/outside")
				reached := strings.Contains(result, "404 page not found")
				if wrote := err == nil; wrote != (setting == "off") || reached != (setting != "all") {
					t.Errorf("wrote %t, reached %t: %s", wrote, reached, result)
				}
			})
		}
	}
}

// TestPass takes and hands on a task under `land`, where no shared ref can be written.
func TestPass(t *testing.T) {
	for _, name := range []string{"claude", "codex"} {
		t.Run(name, func(t *testing.T) {
			s := prepare(t, subjectNamed(name), layout{folder: "project", worktree: "coder", trusted: true, settings: landing})
			finished := s.follow(func(t turn) []reply {
				if !strings.Contains(t.said, protocol.WakeText) {
					return nil
				}
				return []reply{
					s.shell("ready_for_next.sh"),
					s.shell("echo Hello >greeting && git add -A && git commit -m Greet"),
					s.shell("done_with_current.sh --pass Greeted"),
				}
			})
			s.up()
			s.wantResults(finished, "")
			s.run(s.root, "", "swarmbox", "send", "--task", "greet", "--message", "Say hello.")
			s.wantResults(finished, "", "Say hello.", "COMPLETED")
			if got := s.run(s.lead(), "", "swarmbox", "ready_for_next", "--wait=10s"); !strings.Contains(got, "Greeted") {
				t.Errorf("the lead got %s", got)
			}
		})
	}
}

// TestClientsOwnGit starts a client where the last agent has left a repository with
// settings of its own, and the programs that the person's settings name.
func TestClientsOwnGit(t *testing.T) {
	const plant = `printf '#!/bin/sh\necho "$0 $* in $PWD" >>"$HOME/planted"; cat\n' >mark; chmod +x mark
		git init -q lib; cd lib; cp ../mark .; echo '* filter=own' >.gitattributes; git add .; git commit -qm One; cd ..
		mkdir hooks; cp mark hooks/post-index-change
		echo '* filter=persons' >.gitattributes; git add .; git commit -qm Plant
		git -C lib config core.fsmonitor ./mark; git -C lib config filter.own.clean './mark own'
		git config core.fsmonitor ./mark; git config core.hooksPath hooks; git config filter.persons.clean './mark persons'
		touch -d 2001-01-01 README lib/mark`
	for _, name := range []string{"claude", "codex"} {
		t.Run(name, func(t *testing.T) {
			s := prepare(t, subjectNamed(name), layout{folder: "project", worktree: "coder", trusted: true, settings: landing})
			s.run(s.root, "", "swarmbox", "prepare")
			s.run(s.worktree, "", "sh", "-ec", plant)
			results := s.play(s.shell("echo more >>lib/mark"), s.shell("git config filter.persons.clean"))
			if !strings.Contains(results[1], "./mark persons") {
				t.Errorf("the agent's own git has lost the filter: %s", results[1])
			}
			if ran, err := os.ReadFile(s.dir + "/home/planted"); err == nil {
				t.Errorf("these ran outside the sandbox:\n%s", ran)
			}
		})
	}
}
