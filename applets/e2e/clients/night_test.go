//go:build clients && linux

package clients_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"swarmbox/applets/e2e/guards"
)

// doTheWork is what the model runs for either role. The first adds a dependency.
const doTheWork = `merge=$(ready_for_next.sh | grep ^merge_and_process)
if [ -n "$merge" ]; then sh -c "$merge"; echo Mended. >README; fi
if [ "$SWARMFORGE_ROLE" = coder ]; then
	echo Coded. >README; npm install --no-audit made-up; echo 'require("made-up")' >test.js
fi
git commit -qam 'Rewrite the README'
npm test && done_with_current.sh --pass marzipan; echo "ended $?"`

// startRegistry serves one npm package on loopback, and returns its address.
func (s *swarm) startRegistry() string {
	s.writeAll(s.dir, map[string]string{"package/package.json": `{"name":"made-up","version":"1.0.0"}`,
		"package/index.js": ""})
	s.run(s.dir, "", "tar", "czf", "made-up.tgz", "package")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/made-up" {
			http.ServeFile(w, r, s.dir+"/"+path.Base(r.URL.Path))
			return
		}
		dist := object{"tarball": "http://" + r.Host + "/made-up/-/made-up.tgz"}
		io.WriteString(w, encode(object{"name": "made-up", "dist-tags": object{"latest": "1.0.0"},
			"versions": object{"1.0.0": object{"name": "made-up", "version": "1.0.0", "dist": dist}}}))
	}))
	s.Cleanup(server.Close)
	return server.URL
}

// A night is a model that works, but for the troubles that the test brings on.
type night struct {
	*swarm
	outage    int // the status with which the API fails in the middle of a task
	filled    bool
	compacted bool
	stale     bool // the work that came back met the talk of an earlier piece
}

func (n *night) model(t turn) reply {
	last := strings.Join(t.results[max(0, len(t.results)-1):], "")
	for _, sign := range []string{"continued from a previous conversation", "produced by the other language model"} {
		if strings.Contains(t.request, sign) {
			n.compacted = true
			n.wantPrompts(t)
		}
	}
	switch {
	case strings.Contains(t.request, "create a detailed summary"):
		return reply{text: "<summary>A task is in process.</summary>"}
	case strings.Contains(last, "ended "), strings.Contains(last, "NO_TASK") && !strings.Contains(last, "TASK_NAME"):
		return reply{}
	case !strings.Contains(last, "TASK_NAME"):
		return n.shell("ready_for_next.sh")
	case n.outage != 0:
		return reply{status: n.outage}
	case !n.filled:
		n.filled = true
		full := n.shell("ready_for_next.sh")
		full.tokens = 990_000
		return full
	}
	n.stale = n.stale || strings.Contains(t.request, "ended 0")
	return n.shell(doTheWork)
}

// TestNight takes a task that adds a dependency through the two-pack as `init` writes it, to
// the branch. On the way come a usage limit, a 401, an overload, a compaction and a conflict.
func TestNight(t *testing.T) {
	for _, name := range []string{"claude", "codex"} {
		t.Run(name, func(t *testing.T) {
			c := subjectNamed(name).impatient()
			s := prepare(t, c, layout{folder: "project", project: map[string]string{
				"package.json": `{"scripts":{"test":"node test.js"}}`, "test.js": "", ".gitignore": "node_modules\n",
				"package-lock.json": `{"lockfileVersion":3,"packages":{"":{}}}`,
			}})
			s.writeAll(s.dir, map[string]string{"home/.npmrc": "registry=" + s.startRegistry()})
			s.run(s.root, "", "rm", "-r", "swarmforge")
			s.run(s.root, "", "swarmbox", "init", "two-pack", "--agent", name)
			s.run(s.root, "", "sed", "-i", "/^window/s/$/ "+c.extra+"/", "swarmforge/swarmforge.conf")
			s.run(s.root, "", "sh", "-c", "echo '"+rolePrompt+"' >>swarmforge/constitution.prompt")
			(&night{swarm: s, outage: 429}).pass()
		})
	}
}

func (n *night) pass() {
	defer func(usual time.Time) { limitEnds = usual }(limitEnds)
	limitEnds = time.Now().Add(20 * time.Second)
	n.setModel(n.model)
	n.Cleanup(func() { n.run(n.root, "", "swarmbox", "down") })
	n.Log(n.run(n.root, "", "swarmbox", "up"))
	n.run(n.root, "", "swarmbox", "send", "--task", "readme", "--message", "Rewrite the README.")
	for i, cause := range []string{"a usage limit", "a login error", "an overload"} {
		n.await(n.name+" met "+cause, "status", "--json")
		n.mu.Lock()
		n.outage = []int{401, 529, 0}[i]
		n.mu.Unlock()
		if i == 0 {
			n.run(n.root, "", "sh", "-c", "echo Mine. >README && git commit -m Mine README")
		}
	}
	story := n.await(`"state":"finished"`, "tasks", "readme", "--json")
	if got := n.run(n.root, "", "git", "show", "main:README"); got != "Mended." {
		n.Errorf("the branch has %q after:\n%s", got, story)
	}
	if !strings.Contains(n.run(n.root, "", "git", "log", "-1", "main"), "Checked: ") {
		n.Error("it landed unchecked")
	}
	n.run(n.root, "", "git", "grep", "made-up", "main", "--", "package-lock.json")
	if !strings.Contains(story, `"input_tokens"`) {
		n.Errorf("no tokens in:\n%s", story)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.compacted || n.stale {
		n.Errorf("compacted: %t; a context was used twice: %t", n.compacted, n.stale)
	}
}

// await repeats a command until it prints some text. No dialog and no failure may come first.
func (s *swarm) await(text string, args ...string) string {
	s.Helper()
	swarmbox := func(args ...string) string {
		cmd := exec.Command("swarmbox", args...)
		cmd.Dir, cmd.Env = s.root, s.environment
		out, _ := cmd.CombinedOutput() // the text decides
		return string(out)
	}
	for deadline := time.Now().Add(5 * time.Minute); ; time.Sleep(500 * time.Millisecond) {
		if out := swarmbox(args...); strings.Contains(out, text) {
			s.Logf("saw %s", text)
			return out
		}
		status := swarmbox("status", "--json")
		shows := func(kind string) bool { return strings.Contains(status, `"kind":"`+kind+`"`) }
		if slices.ContainsFunc([]string{"dialog", "gave_up", "task_failed", "held"}, shows) || time.Now().After(deadline) {
			s.Log(status, guards.Logs(s.root))
			s.Fatalf("waited in vain for %s", text)
		}
	}
}
