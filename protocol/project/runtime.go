package project

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/safedir"
)

// The files that are published to each worktree's runtime folder.
const (
	rolesFile    = "roles.tsv"
	socketFile   = "tmux-socket"
	SettingsFile = "handoff.conf"
)

// Settings returns the published settings that hold in a worktree.
func (p *Project) Settings(worktree string) (config.Settings, error) {
	for _, dir := range []string{worktree, p.Root} {
		if dir == "" {
			continue
		}
		file := RuntimeFile(dir, SettingsFile)
		data, err := ReadConfig(file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return config.Settings{}, err
		}
		settings, faults := config.ParseSettings(data, nil)
		return settings, faults.In(file)
	}
	return config.Settings{}, nil
}

// Lands reports whether the root's published settings have `land`.
func (p *Project) Lands() bool {
	settings, _ := p.Settings(p.Root) // a fault in another line does not hide that one
	return settings.Land != ""
}

// CheckCanLand fails where the roles cannot work as they do under `land`.
func (p *Project) CheckCanLand() error {
	if p.Root == "" {
		return errors.New("with `land`, an agent works in its task's folder, and only a worktree is here")
	}
	if len(p.Roles) > 0 && !Inside(p.Roles[0].Path, filepath.Join(p.Root, RolesDir)) {
		return errors.New("the roles still have worktrees, which they no longer have with `land`.\n" +
			"Run `swarmbox down`, and then `swarmbox up` or `swarmbox prepare`, which carry their work over")
	}
	return nil
}

// ReadSettings reads and checks the settings that people edit, with those that
// their roles' file implies. The content is nil if there are none.
func ReadSettings(root string, roles []string) ([]byte, config.Settings, error) {
	file := filepath.Join(root, ConfigDir, SettingsFile)
	data, err := ReadConfig(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, config.Settings{}, err
	}
	conf, _ := ReadConfig(filepath.Join(root, ConfigDir, config.WindowsFile)) // its faults are the launcher's to report
	windows, _ := config.ParseWindows(conf)
	data = config.WithImplied(data, windows)
	settings, faults := config.ParseSettings(data, roles)
	return data, settings, faults.In(file)
}

// Publish writes the launcher's files into a worktree. Nil settings remove that file.
func (p *Project) Publish(worktree, socket string, settings []byte) error {
	// roles.tsv goes last: it is what makes a folder a project.
	return errors.Join(
		p.publish(worktree, socketFile, []byte(socket+"\n")),
		p.PublishSettings(worktree, settings),
		p.publish(worktree, rolesFile, p.Roles.Bytes()))
}

// PublishSettings writes handoff.conf into a worktree, or removes it for nil.
func (p *Project) PublishSettings(worktree string, settings []byte) error {
	return p.publish(worktree, SettingsFile, settings)
}

// Mirror brings a worktree's copies up to date with the root's runtime files,
// for agents that cannot see the root.
func (p *Project) Mirror(worktree string) error {
	for _, name := range []string{SettingsFile, rolesFile} {
		data, err := ReadConfig(RuntimeFile(p.Root, name))
		// In a folder of a hand-made layout, a new roles.tsv could be taken for the root's.
		known := name != rolesFile || hasRoles(worktree) ||
			filepath.Dir(worktree) == filepath.Join(p.Root, WorktreesDir)
		if err == nil && known && worktree != p.Root {
			err = p.publish(worktree, name, data)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// publish writes one runtime file into a worktree, or removes it for nil.
func (p *Project) publish(worktree, name string, data []byte) error {
	if Inside(worktree, filepath.Join(p.Root, RolesDir)) {
		return nil // whoever reaches a role's queue there reaches the root's files too
	}
	if err := p.Restore(worktree); err != nil {
		return err
	}
	runtime, err := p.makeRuntime(worktree)
	if err != nil {
		return err
	}
	defer runtime.Close()
	durable := name != socketFile // tmux does not outlast a power cut either
	changed, err := store(runtime, name, data, durable)
	if err == nil && changed && durable {
		err = runtime.Sync(".")
	}
	if err != nil {
		return err
	}
	// Only the root's spare copy must last: the next daemon mirrors the others again.
	_, err = store(runtime, path.Join(spareDir, name), data, durable && worktree == p.Root)
	return err
}

// store gives a file its content, or removes it for nil, unless it is so already.
func store(runtime safedir.Dir, name string, data []byte, durable bool) (changed bool, err error) {
	if data == nil {
		return false, runtime.Remove(name)
	}
	stored := func() bool {
		old, _, err := runtime.Read(name, protocol.MaxConfig)
		return err == nil && bytes.Equal(old, data)
	}
	if stored() {
		return false, nil
	}
	replace := runtime.ReplaceUnsynced
	if durable {
		replace = runtime.Replace
	}
	// Another publisher may have come first, and swept our temporary file away.
	if err := replace(name, data); err != nil && !stored() {
		return false, err
	}
	runtime.Sweep(path.Dir(name), func(file string) bool {
		return strings.HasPrefix(file, path.Base(name)+".") && strings.HasSuffix(file, safedir.TmpExtension)
	})
	return true, nil
}

// WatchRuntime watches the root's roles and settings.
func (p *Project) WatchRuntime() *safedir.Watch {
	return safedir.NewWatch(filepath.Join(p.Root, RuntimeDir, rolesFile),
		filepath.Join(p.Root, RuntimeDir, SettingsFile))
}

// Socket returns the socket of the project's tmux server on this machine, or ""
// if there is none. A copy of a project never gets the original's; one that was
// moved while it ran keeps its own, as its agents' locks prove.
func (p *Project) Socket() string {
	if p.Root == "" {
		return ""
	}
	data, _ := ReadConfig(RuntimeFile(p.Root, socketFile))
	recorded := strings.TrimRight(string(data), "\r\n")
	if Exists(recorded) && (!p.Moved || p.hasRunningAgent()) {
		return recorded
	}
	// The file is shared between machines, and their sockets are not.
	if own := OwnSocket(p.Root); Exists(own) {
		return own
	}
	return ""
}

func (p *Project) hasRunningAgent() bool {
	return slices.ContainsFunc(p.Roles, func(role config.Role) bool {
		return safedir.IsHeld(p.DaemonPath(AgentLockFile(role.Name)))
	})
}

// DaemonDir, in the root's runtime folder, holds the locks, pid files and logs
// of the swarm's processes.
const DaemonDir = "daemon"

// DaemonPath returns the path of a file in DaemonDir.
func (p *Project) DaemonPath(name string) string {
	return filepath.Join(p.Root, RuntimeDir, DaemonDir, name)
}

// AgentLockFile names the lock that is held while a role's agent runs in a pane.
func AgentLockFile(role string) string { return "agent-" + role + ".supervisor" }

// OwnSocket is where our launcher puts a project's tmux server: in a folder
// private to the user, and short enough for a socket's address.
func OwnSocket(root string) string {
	name := filepath.Join("swarmbox-"+strconv.Itoa(os.Getuid()), protocol.Digest(root)[:12])
	if dir := os.Getenv("TMUX_TMPDIR"); filepath.IsAbs(dir) && len(dir+name) < 100 {
		return filepath.Join(dir, name)
	}
	return filepath.Join("/tmp", name)
}

// `git clean -xfd` and `git stash -a` delete ignored files, but spare any folder
// that holds a repository. So each folder that must last holds an empty one. The
// runtime folder itself cannot: `git add -A` would then take it for a submodule
// wherever a .gitignore un-ignores folders. Its loose files have spare copies in
// the queue's folder instead.
const (
	spareDir   = QueueDir + "/published"
	ignoreFile = ".gitignore"
	ignoreAll  = "*\n"
)

// Cleaned reports whether git has taken a worktree's published files away.
func Cleaned(worktree string) bool {
	runtime := filepath.Join(worktree, RuntimeDir)
	return !Exists(filepath.Join(runtime, rolesFile)) && Exists(filepath.Join(runtime, spareDir, rolesFile))
}

// RuntimeFile returns the path of a published file in a worktree, or of its
// spare copy while the worktree is Cleaned.
func RuntimeFile(worktree, name string) string {
	if Cleaned(worktree) {
		name = path.Join(spareDir, name)
	}
	return filepath.Join(worktree, RuntimeDir, name)
}

func openRuntime(worktree string) (safedir.Dir, error) {
	if worktree == "" {
		return safedir.Dir{}, errors.New("that role's worktree cannot be reached from here")
	}
	top, err := safedir.Open(worktree)
	if err != nil {
		return safedir.Dir{}, err
	}
	defer top.Close()
	return top.Sub(RuntimeDir)
}

// makeRuntime opens a worktree's runtime folder, and makes it if need be. It
// never makes the worktree.
func (p *Project) makeRuntime(worktree string) (safedir.Dir, error) {
	runtime, err := openRuntime(worktree)
	if errors.Is(err, fs.ErrNotExist) {
		if err = p.makeRuntimeDir(worktree); err == nil {
			runtime, err = openRuntime(worktree)
		}
	}
	if err != nil {
		return runtime, err
	}
	// A .gitignore of our own outranks all of the project's.
	if hidden, err := runtime.Exists(ignoreFile); !hidden && err == nil && !Cleaned(worktree) {
		_, _ = store(runtime, ignoreFile, []byte(ignoreAll), true) // or else the next call does
	}
	return runtime, nil
}

func (p *Project) makeRuntimeDir(worktree string) error {
	top, err := safedir.Open(worktree)
	if err != nil {
		return err
	}
	defer top.Close()
	// What is written into a bare mount point vanishes when the mount returns.
	names, err := top.ListSome(".", 1)
	if err != nil {
		return err
	}
	isCheckout := worktree == p.Root || filepath.Base(filepath.Dir(worktree)) != filepath.Base(RolesDir) &&
		p.ownGitDir(filepath.Base(worktree)) != ""
	if len(names) == 0 && isCheckout {
		return fmt.Errorf("%s is empty; is its file system mounted?", worktree)
	}
	return top.MakeDir(RuntimeDir)
}

// Restore puts back what git has cleaned away from a worktree.
func (p *Project) Restore(worktree string) error {
	if !Cleaned(worktree) {
		return nil
	}
	runtime, err := openRuntime(worktree)
	if err != nil {
		return err
	}
	defer runtime.Close()
	if _, err := store(runtime, ignoreFile, []byte(ignoreAll), true); err != nil {
		return err
	}
	if worktree == p.Root {
		if err := p.HideWorktrees(); err != nil {
			return err
		}
	}
	// roles.tsv goes last, since readers leave the spare copies once it is back.
	for _, name := range []string{socketFile, SettingsFile, rolesFile} {
		data, _, err := runtime.Read(path.Join(spareDir, name), protocol.MaxConfig)
		if err == nil {
			_, err = store(runtime, name, data, true)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// HideWorktrees keeps the roles' worktrees out of the root's commits, whatever
// the project's .gitignore says.
func (p *Project) HideWorktrees() error {
	dir, err := safedir.Open(filepath.Join(p.Root, WorktreesDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer dir.Close()
	_, err = store(dir, ignoreFile, []byte(ignoreAll), true)
	return err
}

// OpenDir opens a folder within a worktree's runtime folder, and changes nothing.
func OpenDir(worktree, name string) (safedir.Dir, error) {
	runtime, err := openRuntime(worktree)
	if err != nil {
		return safedir.Dir{}, err
	}
	defer runtime.Close()
	return runtime.Sub(name)
}

// MakeDir is OpenDir for a folder that must be there, and survive `git clean`.
// It reports whether the folder is new, or was made by another program.
func (p *Project) MakeDir(worktree, name string) (dir safedir.Dir, isNew bool, err error) {
	runtime, err := p.makeRuntime(worktree)
	if err != nil {
		return safedir.Dir{}, false, err
	}
	defer runtime.Close()
	dir, err = runtime.Sub(name)
	if errors.Is(err, fs.ErrNotExist) {
		if err = runtime.MakeDir(name); err == nil {
			dir, err = runtime.Sub(name)
		}
	}
	if err != nil {
		return dir, false, err
	}
	const head = ".git/HEAD"
	info, err := dir.Stat(head)
	if err == nil && info.Size() > 0 {
		return dir, false, nil
	}
	// On a full disk the folder is still of use, and the next call tries again.
	if dir.MakeDir(".git/objects", ".git/refs") == nil {
		_ = dir.WriteUnsynced(head, []byte("ref: refs/heads/none\n"))
	}
	return dir, true, nil
}
