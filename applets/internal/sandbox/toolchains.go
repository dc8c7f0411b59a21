package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/protocol/project"
)

// system is what is readable of Linux and of macOS. A link is followed, as from resolv.conf into /run.
const system = `/usr /bin /sbin /lib /lib32 /lib64 /etc /opt /nix/store /snap /etc/resolv.conf
	/sys/devices/system/cpu /sys/fs/cgroup /var/lib/ca-certificates
	/System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes /Library/Apple /Library/Developer
	/Library/Frameworks /Library/Java /Library/Preferences /Applications /private/var/db/timezone /private/var/select`

// managers are the folders from which a version manager's programs take the real ones,
// by the variable that moves each and its usual place in the home. None holds a login.
const managers = `RUSTUP_HOME=.rustup PYENV_ROOT=.pyenv RBENV_ROOT=.rbenv VOLTA_HOME=.volta
	ASDF_DATA_DIR=.asdf SDKMAN_CANDIDATES_DIR=.sdkman/candidates
	UV_PYTHON_INSTALL_DIR=.local/share/uv/python`

// openToolchains opens the system and the programs on PATH.
func (p *Policy) openToolchains(checkout string) {
	home := os.Getenv("HOME")
	p.Set(Read, strings.Fields(system)...)
	p.Set(Read, home+"/.tool-versions", home+"/.local/lib", os.Getenv("JAVA_HOME"))
	for manager := range strings.FieldsSeq(managers) {
		variable, usual, _ := strings.Cut(manager, "=")
		if dir := cmp.Or(os.Getenv(variable), filepath.Join(home, usual)); project.Exists(dir) {
			p.Set(Read, dir)
			p.pass(checkout, variable)
		}
	}
	for _, dir := range p.Path {
		p.openInstallation(dir)
		if slices.Contains([]string{"/usr/bin", "/usr/sbin", "/bin", "/sbin"}, dir) {
			continue // thousands of links, which stay within the system
		}
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if entry.Type() == os.ModeSymlink {
				p.openProgram(filepath.Join(dir, entry.Name()), checkout)
			}
		}
	}
}

// openProgram opens what a link on PATH leads to, as those that npm, pipx and uv make.
func (p *Policy) openProgram(link, checkout string) {
	program := resolve(link)
	info, err := os.Stat(program)
	if err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 || project.Inside(program, checkout) {
		return
	}
	p.Set(Read, link)
	if above, _, found := strings.Cut(program, "/node_modules/"); found {
		p.Set(Read, above+"/node_modules")
	} else if dir := filepath.Dir(program); filepath.Base(dir) == "bin" {
		p.openInstallation(dir)
	}
}

// openInstallation opens a folder of programs. Its parent is opened too if that is one
// tool's installation, as of Node, Go, a JDK or Homebrew. A folder without a lib, like ~/.cargo,
// is none and holds logins; nor is one of the person's repositories.
func (p *Policy) openInstallation(dir string) {
	p.Set(Read, dir)
	parent := filepath.Dir(dir)
	has := func(name string) bool { return project.Exists(filepath.Join(parent, name)) }
	installed := has("Cellar") || (has("lib") || has("libexec")) && !has(".git")
	if installed && filepath.Base(dir) == "bin" && filepath.Base(parent) != ".local" && !holdsPrivate(parent) {
		p.Set(Read, parent)
		// Homebrew's databases and sockets, and the registries' tokens.
		p.Set(Closed, parent+"/var", parent+"/etc/npmrc", parent+"/.condarc")
	}
}

// holdsPrivate reports whether the person's home or temporary folder lies in a real path.
func holdsPrivate(dir string) bool {
	return project.Inside(resolve(os.Getenv("HOME")), dir) || project.Inside(resolve(os.TempDir()), dir)
}

// path returns the real paths of the folders on PATH that a sandbox gets. It drops those that would
// run the person's own work in place of the task's: relative ones, those in the checkout, and a venv's.
func (t Tools) path(checkout string) (path []string) {
	entries := filepath.SplitList(os.Getenv("PATH"))
	if at := slices.IndexFunc(entries, isMiseShims); at >= 0 {
		entries = slices.Insert(entries, at, t.Mise...)
	}
	for _, entry := range entries {
		dir, err := filepath.EvalSymlinks(entry)
		switch {
		case err != nil, !filepath.IsAbs(entry), holdsPrivate(dir), isMiseShims(entry), slices.Contains(path, dir):
		case project.Inside(entry, checkout), project.Inside(dir, checkout), project.Exists(dir + "/../pyvenv.cfg"):
		default:
			path = append(path, dir)
		}
	}
	return path
}

// isMiseShims reports whether a folder holds mise's stand-ins. They would need its settings, which
// may hold secrets, and without them they run the system's program in silence.
func isMiseShims(dir string) bool {
	return strings.HasSuffix(filepath.Clean(dir), "/mise/shims") || dir == os.Getenv("MISE_DATA_DIR")+"/shims"
}

// runtimes are the commands that print a toolchain's version, each with the programs that use it.
var runtimes = [][2]string{
	{"node --version", "make node npm npx pnpm yarn"}, {"rustc --version", "make cargo"}, {"go version", "make go"},
	{"python3 --version", "make python python3 pip pytest poetry"}, {"ruby --version", "make ruby bundle rake"},
	{"java --version", "make java mvn mvnw gradle gradlew"},
}

// VersionCommands returns the commands that show which toolchains a script gets. The script's
// own programs cannot be asked outside the sandbox, since a task may have written them.
func VersionCommands(script string) (commands []string) {
	named := func(program string) bool {
		return slices.Contains(words(strings.ReplaceAll(script, "/", " ")), program)
	}
	for _, runtime := range runtimes {
		if slices.ContainsFunc(strings.Fields(runtime[1]), named) {
			commands = append(commands, runtime[0])
		}
	}
	return commands
}

// AskOutside returns what one of those prints in the person's checkout, with the sandbox's PATH.
func (p *Policy) AskOutside(checkout, command string) string {
	return ask(checkout, command, "PATH="+strings.Join(p.Path, ":"))
}
