package project

import (
	"bytes"
	"errors"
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
