package queue

import (
	"bytes"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"swarmbox/protocol"
)

// ConfigDir is the folder in the project root where people describe their swarm.
const ConfigDir = "swarmforge"

// The files that are published to each worktree's runtime folder.
const (
	rolesFile    = "roles.tsv"
	socketFile   = "tmux-socket"
	SettingsFile = "handoff.conf"
)

// Settings returns the published settings that hold in a worktree.
func (p *Project) Settings(worktree string) (protocol.Settings, error) {
	for _, dir := range []string{worktree, p.Root} {
		if dir == "" {
			continue
		}
		file := filepath.Join(dir, RuntimeDir, SettingsFile)
		data, err := ReadConfig(file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return protocol.Settings{}, err
		}
		settings, faults := protocol.ParseSettings(data, nil)
		return settings, faults.In(file)
	}
	return protocol.Settings{}, nil
}

// ReadSettings reads and checks the settings that people edit. The content is
// nil if there is no such file.
func ReadSettings(root string, roles []string) ([]byte, protocol.Settings, error) {
	file := filepath.Join(root, ConfigDir, SettingsFile)
	data, err := ReadConfig(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, protocol.Settings{}, nil
	} else if err != nil {
		return nil, protocol.Settings{}, err
	}
	settings, faults := protocol.ParseSettings(data, roles)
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
		data, err := ReadConfig(filepath.Join(p.Root, RuntimeDir, name))
		// In a folder of a hand-made layout, a new roles.tsv could be taken for the root's.
		known := name != rolesFile || hasRoles(worktree) || filepath.Dir(worktree) == filepath.Join(p.Root, WorktreesDir)
		if err == nil && known && worktree != p.Root {
			err = p.publish(worktree, name, data)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (p *Project) publish(worktree, name string, data []byte) error {
	runtime, err := p.runtime(worktree, true)
	if err != nil {
		return err
	}
	defer runtime.Close()
	if data == nil {
		return runtime.remove(name)
	}
	published := func() bool {
		old, _, err := runtime.read(name, protocol.MaxConfig)
		return err == nil && bytes.Equal(old, data)
	}
	if published() {
		return nil
	}
	// Another publisher may have come first, and swept our file as a dead one's.
	if err := runtime.replace(name, data); err != nil && !published() {
		return err
	}
	runtime.sweep(".", func(file string) bool {
		return strings.HasPrefix(file, name+".") && strings.HasSuffix(file, tmpExtension)
	})
	return runtime.sync(".")
}

// WatchRuntime watches the root's roles and settings.
func (p *Project) WatchRuntime() *Watch {
	return watch(filepath.Join(p.Root, RuntimeDir, rolesFile), filepath.Join(p.Root, RuntimeDir, SettingsFile))
}

// Socket returns the socket of the project's tmux server on this machine, or ""
// if there is none. A copy of a project never gets the original's; one that was
// moved while it ran keeps its own, as its agents' locks prove.
func (p *Project) Socket() string {
	if p.Root == "" {
		return ""
	}
	data, _ := ReadConfig(filepath.Join(p.Root, RuntimeDir, socketFile))
	recorded := strings.TrimRight(string(data), "\r\n")
	if _, err := os.Stat(recorded); err == nil && (!p.Moved || slices.ContainsFunc(p.Roles, p.agentRuns)) {
		return recorded
	}
	// The file is shared between machines, and their sockets are not.
	own := OwnSocket(p.Root)
	if _, err := os.Stat(own); err != nil {
		return ""
	}
	return own
}

// OwnSocket is where our launcher puts a project's tmux server: in a folder
// private to the user, and short enough for a socket's address.
func OwnSocket(root string) string {
	name := filepath.Join("swarmbox-"+strconv.Itoa(os.Getuid()), digest(root)[:12])
	if dir := os.Getenv("TMUX_TMPDIR"); filepath.IsAbs(dir) && len(dir+name) < 100 {
		return filepath.Join(dir, name)
	}
	return filepath.Join("/tmp", name)
}

// digest names its parts in 16 hexadecimal digits. It tells apart things that
// differ by accident, and is no defence against forgery.
func digest(parts ...string) string {
	hash := fnv.New64a()
	for _, part := range parts {
		hash.Write([]byte(part))
		hash.Write([]byte{0})
	}
	return fmt.Sprintf("%016x", hash.Sum64())
}
