package sandbox

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"swarmbox/applets/internal/cli"
)

// TestMain lets the test's binary stand for swarmbox inside a sandbox.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == EnterName {
		os.Exit(cli.Run(cli.Applet{Run: Enter}, &cli.Env{Args: os.Args[2:], Stderr: os.Stderr}))
	}
	m.Run()
}

// A machine is a made-up home, with a checkout in it.
type machine struct {
	*testing.T
	home string
}

// newMachine makes files, each "NAME=SCRIPT" or "NAME->TARGET", and puts folders on PATH. ~ is the home.
func newMachine(t *testing.T, path string, files ...string) machine {
	if runtime.GOOS == "linux" && exec.Command("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc",
		"true").Run() != nil {
		t.Skip("bubblewrap does not work here")
	}
	m := machine{t, resolve(t.TempDir())}
	for _, file := range append(files, "project/file=") {
		file = strings.ReplaceAll(file, "~", m.home)
		name, target, isLink := strings.Cut(file, "->")
		name, script, _ := strings.Cut(name, "=")
		name = filepath.Join(m.home, name)
		m.must(os.MkdirAll(filepath.Dir(name), 0o777))
		if isLink {
			m.must(os.Symlink(target, name))
		} else {
			m.must(os.WriteFile(name, []byte("#!/bin/sh\n"+script+"\n"), 0o777))
		}
	}
	for manager := range strings.FieldsSeq(managers) {
		variable, _, _ := strings.Cut(manager, "=")
		t.Setenv(variable, "")
	}
	t.Setenv("HOME", m.home)
	t.Setenv("PATH", strings.ReplaceAll(path, "~", m.home)+":"+os.Getenv("PATH"))
	return m
}

func (m machine) must(err error) {
	if m.Helper(); err != nil {
		m.Fatal(err)
	}
}

// command returns a script, and the policy for it after any change.
func (m machine) command(script string, change func(*Policy)) (*exec.Cmd, *Policy) {
	var tools Tools
	if strings.Contains(os.Getenv("PATH"), m.home+"/.local/share/mise/shims") {
		tools = AskTools(m.home + "/project")
	}
	p, err := tools.Policy(m.home+"/project", resolve(m.TempDir()), m.home+"/state/caches")
	m.must(err)
	if change != nil {
		change(p)
	}
	cmd := exec.Command("/bin/sh", "-c", strings.ReplaceAll(script, "~", m.home))
	cmd.Dir = p.Home
	return cmd, p
}

func (m machine) run(script string, change func(*Policy)) string {
	cmd, p := m.command(script, change)
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &out
	if _, err := p.Run(cmd, cmd.Run); errors.Is(err, ErrNotStarted) { // otherwise the output decides
		m.Fatalf("%v: %s", err, &out)
	}
	return strings.TrimSpace(out.String())
}

// TestToolchains lays each out as its manager does. The tool must run, and the secret beside it be closed.
func TestToolchains(t *testing.T) {
	const right, secret = "=echo right", "=SECRET"
	const fromLib = `=exec "$(dirname "$(readlink -f "$0")")/../lib/real"`
	for name, c := range map[string]struct {
		path  string
		files []string // the last is the secret
	}{
		"rustup": {"~/.cargo/bin", []string{".cargo/bin/tool->rustup",
			".cargo/bin/rustup=exec $HOME/.rustup/toolchains/a/real",
			".rustup/toolchains/a/real" + right, ".cargo/credentials.toml" + secret}},
		"nvm": {"~/.nvm/versions/node/v1/bin", []string{".nvm/versions/node/v1/bin/tool" + fromLib,
			".nvm/versions/node/v1/lib/real" + right, ".nvm/versions/node/v1/etc/npmrc" + secret}},
		"fnm": {"~/run/fnm_multishells/1/bin", []string{"run/fnm_multishells/1->~/.local/share/fnm/aliases/default",
			".local/share/fnm/aliases/default->../v1", ".local/share/fnm/v1/bin/tool" + fromLib,
			".local/share/fnm/v1/lib/real" + right, ".local/share/keyrings/login" + secret}},
		"pyenv": {"~/.pyenv/shims", []string{".pyenv/shims/tool=exec ~/.pyenv/versions/1/real",
			".pyenv/versions/1/real" + right, ".pypirc" + secret}},
		"uv": {"~/.local/bin", []string{".local/bin/tool->~/.local/share/uv/tools/t/bin/tool",
			".local/share/uv/tools/t/bin/tool=exec ~/.local/share/uv/tools/t/bin/python",
			".local/share/uv/tools/t/lib/x=",
			".local/share/uv/tools/t/bin/python->~/.local/share/uv/python/3/bin/python",
			".local/share/uv/python/3/bin/python" + right, ".local/lib/x=",
			".local/share/uv/credentials/all" + secret}},
		"mise": {"~/.local/share/mise/shims:~/.local/bin", []string{".local/share/mise/shims/tool=echo wrong",
			".local/bin/mise=echo ~/.local/share/mise/installs/t/1/bin",
			".local/share/mise/installs/t/1/bin/tool" + fromLib,
			".local/share/mise/installs/t/1/lib/real" + right, ".config/mise/config.toml" + secret}},
		"asdf": {"~/.asdf/shims", []string{".asdf/shims/tool=$HOME/.tool-versions",
			".tool-versions=$HOME/.asdf/installs/real",
			".asdf/installs/real" + right, ".netrc" + secret}},
		"SDKMAN": {"~/.sdkman/candidates/t/current/bin", []string{".sdkman/candidates/t/current->1",
			".sdkman/candidates/t/1/bin/tool" + fromLib, ".sdkman/candidates/t/1/lib/real" + right,
			".m2/settings.xml" + secret}},
		"Homebrew": {"~/brew/bin", []string{"brew/bin/tool->../Cellar/t/1/bin/tool", "brew/.git/HEAD=",
			"brew/Cellar/t/1/bin/tool=exec ~/brew/opt/other/real", "brew/opt/other->../Cellar/other/1",
			"brew/Cellar/other/1/real" + right, "brew/var/postgres/data" + secret}},
		"npm's links": {"~/bin", []string{"bin/tool->../global/node_modules/t/cli",
			"global/node_modules/t/cli=exec ~/global/node_modules/other/real", "global/node_modules/other/real" + right,
			"global/.npmrc" + secret}},
		"another repository": {"~/other/bin", []string{"other/bin/tool" + right, "other/lib/x=", "other/.git/HEAD=",
			"other/.env" + secret}},
		"the home's own bin": {"~/bin", []string{"bin/tool" + right, "lib/x=", "bin/folder->~/.ssh",
			".ssh/key" + secret}},
		"what PATH must lose": {"::.:~:/:~/project/bin:~/venv/bin:~/bin", []string{"bin/tool" + right,
			"tool=echo wrong",
			"project/bin/tool=echo wrong", "venv/bin/tool=echo wrong", "venv/pyvenv.cfg=", "project/.env" + secret}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, c.path, c.files...)
			file := strings.TrimSuffix(c.files[len(c.files)-1], secret)
			if got := m.run("tool; cat ~/"+file+" $HOME/"+file+" 2>/dev/null", nil); got != "right" {
				t.Errorf("it printed %q", got)
			}
		})
	}
}

func TestWhatIsOpenedAppearsInTheNewHome(t *testing.T) {
	m := newMachine(t, "~/bin", ".npmrc=mine", ".config/a/b=opened", ".config/pnpm/rc=theirs", "data/x=")
	const script = "cd $HOME; tail -qn1 .npmrc .config/a/b; cut -d= -f1 .config/pnpm/rc; touch data/new"
	got := m.run(script, func(p *Policy) {
		p.Set(Read, m.home+"/.npmrc", m.home+"/.config", m.home+"/.config/a/b", m.home+"/missing", "")
		p.Set(Write, m.home+"/data")
	})
	if got != "mine\nopened\nstore-dir" {
		t.Errorf("it printed %q", got)
	}
	for name, want := range map[string]string{".npmrc": "mine", ".config/pnpm/rc": "theirs", "data/new": ""} {
		if text, err := os.ReadFile(filepath.Join(m.home, name)); err != nil || !strings.Contains(string(text), want) {
			t.Errorf("the person's %s has %q: %v", name, text, err)
		}
	}
}

func TestACheckoutInsideWhatIsOpenStaysClosed(t *testing.T) {
	m := newMachine(t, "~/bin", "beside=open")
	got := m.run("tail -n1 ~/beside; cat ~/project/file 2>/dev/null", func(p *Policy) { p.Set(Read, m.home) })
	if got != "open" {
		t.Errorf("it printed %q", got)
	}
}

func TestACommandHasTimeToEnd(t *testing.T) {
	cmd, p := newMachine(t, "~/bin").command("trap 'exit 7' TERM; echo; while :; do sleep 0.05; done", nil)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	out, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	_, err = p.Run(cmd, func() error {
		if err := cmd.Start(); err != nil {
			return err
		}
		_, _ = out.Read(make([]byte, 1))
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM)
		return cmd.Wait()
	})
	if cmd.ProcessState.ExitCode() != 7 {
		t.Errorf("it ended with %v: %v", cmd.ProcessState, err)
	}
}

func TestACommandCannotTypeIntoItsTerminal(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the numbers are Linux's")
	}
	// On a file that is no terminal, only the filter answers EPERM.
	const try = `perl -e 'for (0x5412, 0x5413) { ioctl(STDIN, $_, $key = "x");
		print $!{EPERM} ? "refused " : "tried " }'`
	if got := newMachine(t, "~/bin").run(try, nil); got != "refused tried" {
		t.Errorf("it printed %q", got)
	}
}

func TestASandboxThatFailsIsNotTheCommandsFault(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only bubblewrap is looked for on PATH")
	}
	cmd, p := newMachine(t, "~/bin", "bin/bwrap=exit 1").command("true", nil)
	if _, err := p.Run(cmd, cmd.Run); !errors.Is(err, ErrNotStarted) {
		t.Errorf("Run gave %v", err)
	}
}

func TestSeatbeltGetsTheDeepestRuleLast(t *testing.T) {
	top := resolve(t.TempDir())
	inner := top + `/a "b\`
	if err := os.MkdirAll(inner+"/c", 0o777); err != nil {
		t.Fatal(err)
	}
	var p Policy
	p.Set(Write, inner+"/c")
	p.Set(Closed, inner)
	p.Set(Read, top, top+"/missing")
	var got []string
	for line := range strings.Lines(strings.TrimPrefix(p.seatbelt(), seatbeltBase)) {
		if verb, rest, _ := strings.Cut(line, " "); strings.HasPrefix(rest, "file-read") {
			_, path, _ := strings.Cut(strings.TrimSpace(rest), `(subpath "`+top)
			got = append(got, verb+" "+path)
		}
	}
	if want := []string{`(allow "))`, `(deny /a \"b\\"))`, `(allow /a \"b\\/c"))`}; !slices.Equal(got, want) {
		t.Errorf("the rules are %q", got)
	}
}

func TestVariablesAndMirrors(t *testing.T) {
	t.Setenv("PIP_INDEX_URL", "https://me:to=ken@pip.test/simple")
	t.Setenv("JAVA_HOME", "/checkout/jdk")
	t.Setenv("LC_TIME", "C")
	t.Setenv("GITHUB_TOKEN", "token")
	tools := Tools{Go: []string{"GOPROXY=https://go.test,direct", "GOSUMDB=sum.test+key"},
		Npm: []string{"@scope:registry=http://localhost:4873/"}}
	p, err := tools.Policy("/checkout", "", t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	got := Matching(p.Variables, "PIP_INDEX_URL", "JAVA_HOME", "LC_TIME", "GITHUB_TOKEN")
	if !slices.Equal(got, []string{"LC_TIME=C", "PIP_INDEX_URL=https://pip.test/simple"}) {
		t.Errorf("the variables are %q", got)
	}
	for _, host := range []string{"pip.test", "go.test", "sum.test"} {
		if _, named := find(p.Hosts, host, "443"); !named {
			t.Errorf("%s is not named", host)
		}
	}
	if ports := loopbackPorts(p.Hosts); !slices.Contains(ports, "4873") {
		t.Errorf("the forwarded ports are %q", ports)
	}
}
