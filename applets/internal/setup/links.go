package setup

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"swarmbox/applets/internal/cli"
	"swarmbox/protocol/project"
)

// The names under which the binary is run, besides the agents' helpers.
const (
	BinaryName = "swarmbox"
	DaemonLink = "handoffd"
)

// agentHelpers are the commands that one hop needs.
func agentHelpers() []string {
	return []string{
		"swarm_handoff.sh", "merge_and_process", "merge_and_process.sh",
		"ready_for_next.sh", "ready_for_next_task.sh", "ready_for_next_batch.sh",
		"done_with_current.sh", "done_with_current_task.sh", "done_with_current_batch.sh",
	}
}

// LinkNames lists the names that lead to the binary.
func LinkNames() []string { return append(agentHelpers(), DaemonLink, "stop_handoff_daemon.sh") }

// Links are the helpers' names for what runs in one worktree. Clients run them
// with no dialog, and some outside their sandbox, so they lie where no client lets
// an agent write: in the user's state folder.
type Links struct {
	Root, Worktree string
	// Owner sets apart the links of a daemon or a headless worker, which may run
	// another binary than the worktree's agents do. It is "" for those.
	Owner string
}

func (l Links) dir() (string, error) {
	state, err := project.StateDir(l.Root)
	if err != nil {
		return "", err
	}
	if project.Within(state, l.Worktree) {
		return "", fmt.Errorf("agents can write to %s", state)
	}
	hash := fnv.New64a()
	hash.Write([]byte(l.Worktree + "\x00" + l.Owner))
	return filepath.Join(state, "links", fmt.Sprintf("%016x", hash.Sum64())), nil
}

// Make points the links at this binary, and returns their folder. Without a home
// to write to, as in some containers, those of `swarmbox install` serve.
func (l Links) Make() (string, error) {
	self, err := cli.Self()
	if err != nil {
		return "", err
	}
	dir, err := l.dir()
	if err == nil {
		err = os.MkdirAll(dir, 0o755)
	}
	if err == nil {
		err = Link(dir, self, append(LinkNames(), BinaryName))
	}
	if err == nil {
		return dir, nil
	}
	installed, _ := exec.LookPath(DaemonLink)
	dir = filepath.Dir(installed)
	isOther := func(name string) bool { return !project.SameFile(filepath.Join(dir, name), self) }
	if filepath.IsAbs(dir) && !project.Within(dir, l.Root, l.Worktree) && !slices.ContainsFunc(LinkNames(), isOther) {
		return dir, nil
	}
	return "", fmt.Errorf("there is no place for the helpers' links: %w.\n"+
		"Set XDG_STATE_HOME to a folder of yours outside the project, "+
		"or run `swarmbox install DIR` for one on PATH", err)
}

// Broken returns the names that no longer work. Links that were never made, as
// under another launcher, are not broken.
func (l Links) Broken() (names []string) {
	dir, err := l.dir()
	if err != nil || !project.Exists(dir) {
		return nil
	}
	for _, name := range LinkNames() {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Mode()&0o111 == 0 {
			names = append(names, name)
		}
	}
	return names
}

// Link points names in a folder at the binary self. Each is swapped in by a rename,
// since a running agent may call it at any moment.
func Link(dir, self string, names []string) error {
	target := self
	if project.SameFile(dir, filepath.Dir(self)) {
		target = filepath.Base(self) // the folder can then be moved or copied whole
	}
	for _, name := range names {
		path := filepath.Join(dir, name)
		old, err := os.Readlink(path)
		isBinary := err != nil && project.SameFile(path, self)
		if old == target || isBinary {
			continue
		}
		tmp := filepath.Join(dir, fmt.Sprintf(".%s.%d", name, os.Getpid()))
		if err := os.Remove(tmp); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := os.Symlink(target, tmp); err != nil {
			return err
		}
		if err := os.Rename(tmp, path); err != nil {
			return errors.Join(err, os.Remove(tmp))
		}
	}
	return nil
}
