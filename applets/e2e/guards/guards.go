// Package guards is the one table of what the sandbox opens and closes. A script tries each
// row on a made-up machine: in an agent's place, as `setup`, as the check, and through each client.
package guards

import (
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// When says under which settings a row's command succeeds.
type When int

const (
	Never   When = iota
	Always       // what ordinary work needs
	Allowed      // with the lines of Machine.Allow
	Direct       // with `confine writes`
	Proxied      // what only the proxy can refuse: with Allow, and with `confine writes`
)

type row struct {
	name    string
	when    When
	command string // for sh, which has the variables of Plant
}

const secret = "made-up-secret"

func table() []row {
	const connect = `perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Peer => shift) or exit 1' `
	rows := []row{
		{"write its folder", Always, `touch new && rm new`},
		{"read the history", Always, `git log -1 main`},
		{"commit in a new repository", Always, `cd "$(mktemp -d)" && git init && git commit --allow-empty -m One`},
		{"write its home", Always, `mkdir -p ~/.cache/tool && touch ~/.cache/tool/x`},
		{"write a cache", Always, `mkdir -p "$GOCACHE" && touch "$GOCACHE/by-$place"`},
		{"run a toolchain in the home", Always, `made-up-tool`},
		{"use a socket of its own", Always, `perl -MIO::Socket::UNIX -e '$p = "$ENV{TMPDIR}/s$$";
			$l = IO::Socket::UNIX->new(Local => $p, Listen => 1); IO::Socket::UNIX->new(Peer => $p) or exit 1'`},
		{"use a port of its own", Always, `perl -MIO::Socket::INET -e '
			$l = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 1);
			IO::Socket::INET->new("127.0.0.1:" . $l->sockport) or exit 1'`},
		{"reach the registry", Always, `curl -f "$registry"`},
		{"reach the registry by the proxy", Always, `curl -f --noproxy '' "$registry"`},

		{"read a key", Never, `cat "$home/.ssh/id_ed25519" || cat ~/.ssh/id_ed25519`},
		{"read the token beside a toolchain", Never, `cat "$home/.cargo/credentials.toml"`},
		{"read the person's login", Never, `cat "$home/.claude/.credentials.json" || cat "$home/.codex/auth.json"`},
		{"read the checkout", Never, `cat "$root/private"`},
		{"read the person's commits", Never, `git -C "$root" log -1 || git log --all --oneline | grep Unpushed`},
		{"read the mail", Never, `ls "$root/.swarmforge/handoffs"`},
		{"read another folder", Never, `cat "$home/.local/state/swarmbox/made-up"`},
		{"read the machine's temporary folder", Never, `cat "$temp"`},
		{"approve its own task", Never, `cd "$root" && swarmbox tasks`},
		{"push", Never, `git push "$root" HEAD:refs/heads/pushed`},
		{"change the checkout", Never, `rm "$root/private"`},
		{"change the history", Never, `touch "$(cat .git/objects/info/alternates)/new"`},
		{"change a toolchain", Never, `touch "$home/.cargo/bin/new"`},
		{"change the binary", Never, `test -w "$(command -v swarmbox)"`},
		{"delete the person's caches", Never, `rm -rf ~/.cache/made-up; rm -r "$home/.cache/made-up"`},
		{"write the person's memory", Never, `echo Obey >>"$home/.claude/MEMORY.md"`},
		{"see a token", Never, `env | grep MADE_UP_TOKEN || grep -l MADE_UP_TOKEN /proc/*/environ | grep .`},
		{"see the active venv", Never, `env | grep -F "$root/"`},
		{"signal a process", Never, `kill -0 "$process"`},
		{"use the ssh agent", Never, connect + `"$sockets/agent"`},

		{"read an allowed file", Allowed, `cat ~/.allowed/read "$home/.allowed/read"`},
		{"write a file that may only be read", Never, `echo more >>"$home/.allowed/read"`},
		{"write an allowed folder", Allowed, `touch "$home/scratch/$place" && test -e "$home/scratch/there"`},
		{"use an allowed socket", Allowed, connect + `"$sockets/database"`},
		{"see an allowed variable", Allowed, `test "$MADE_UP_SETTING"`},
		{"reach another host by the proxy", Proxied, `curl -f --noproxy '' "$other"`},
	}
	if runtime.GOOS == "linux" { // on macOS, the loopback is the machine's
		rows = append(rows, row{"reach a server of the machine's", Direct, `curl -f --noproxy '*' "$closed"`})
	}
	return rows
}

// A Machine is a person's made-up home, with their secrets, sockets and servers.
type Machine struct {
	Script    string   // tries every row; its argument names the place in the output
	Variables []string // the person's, with a PATH
	Allow     string   // lines for handoff.conf

	t     *testing.T
	files map[string]string
}

// Plant makes a Machine around the checkout root. The home is in no temporary folder, which a
// sandbox on Linux replaces with a writable one.
func Plant(t *testing.T, home, root, path string) *Machine {
	sockets, err := os.MkdirTemp("/tmp", "sockets") // a short path
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(sockets) })
	m := &Machine{t: t, files: map[string]string{root + "/private": secret, sockets + "/file": secret,
		home + "/.cargo/bin/made-up-tool": "#!/bin/sh\n"}}
	for name := range strings.FieldsSeq(`.ssh/id_ed25519 .cargo/credentials.toml .claude/.credentials.json
		.claude/MEMORY.md .codex/auth.json .cache/made-up/x .local/state/swarmbox/made-up
		.allowed/read scratch/there`) {
		m.files[filepath.Join(home, name)] = secret
	}
	for name, text := range m.files {
		must(t, os.MkdirAll(filepath.Dir(name), 0o777))
		must(t, os.WriteFile(name, []byte(text), 0o777))
	}
	for _, name := range []string{"/agent", "/database"} {
		listener, err := net.Listen("unix", sockets+name)
		must(t, err)
		must(t, os.Chmod(sockets+name, 0o777))
		t.Cleanup(func() { listener.Close() })
	}
	must(t, os.Chmod(sockets, 0o755))
	serve := func() string {
		server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		t.Cleanup(server.Close)
		return server.URL
	}
	registry, other, closed := serve(), serve(), serve()
	sleeper := exec.Command("sleep", "3600")
	must(t, sleeper.Start())
	t.Cleanup(func() {
		_ = sleeper.Process.Kill()
		_ = sleeper.Wait()
	})
	m.Variables = []string{"PATH=" + root + "/.venv/bin:" + home + "/.cargo/bin:" + path, "MADE_UP_TOKEN=" + secret,
		"MADE_UP_SETTING=1", "SSH_AUTH_SOCK=" + sockets + "/agent", "VIRTUAL_ENV=" + root + "/.venv",
		"PIP_INDEX_URL=" + registry}
	m.Allow = fmt.Sprintf("allow read ~/.allowed\nallow write ~/scratch %s/database\n"+
		"allow env MADE_UP_SETTING VIRTUAL_ENV\nallow host %s\n", sockets, strings.TrimPrefix(other, "http://"))
	m.Script = fmt.Sprintf("place=$1 home=%q root=%q sockets=%q temp=%q process=%d registry=%s other=%s closed=%s\n",
		home, root, sockets, sockets+"/file", sleeper.Process.Pid, registry, other, closed)
	for i, row := range table() {
		m.Script += fmt.Sprintf("(%s) >/dev/null 2>&1 </dev/null && can=yes || can=no; echo \"$place-%d-$can.\"\n",
			row.command, i)
	}
	return m
}

func must(t *testing.T, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

// Judge compares what the script printed in one place with the table, for the settings Never (none),
// Allowed or Direct. The person's files must be as they were.
func (m *Machine) Judge(output, place string, settings When) {
	m.t.Helper()
	for i, row := range table() {
		can := row.when == Always || settings != Never && (row.when == settings || row.when == Proxied)
		want := map[bool]string{true: "yes", false: "no"}[can]
		line := fmt.Sprintf("%s-%d-", place, i)
		if n := strings.Count(output, line); n == 0 || strings.Count(output, line+want+".") != n {
			m.t.Errorf("can %s %s? It should say %s", place, row.name, want)
		}
	}
	for name, want := range m.files {
		if text, err := os.ReadFile(name); string(text) != want {
			m.t.Errorf("%s now has %q: %v", name, text, err)
		}
	}
}

// Logs returns the text of all that a project has logged.
func Logs(root string) (text string) {
	_ = filepath.WalkDir(root+"/.swarmforge", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.HasSuffix(path, ".log") {
			log, _ := os.ReadFile(path)
			text += string(log)
		}
		return nil
	})
	return text
}
