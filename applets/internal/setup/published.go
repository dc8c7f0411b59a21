package setup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
)

// publishedDir, in the root's queue, holds swarmforge/ as `up` or `prepare` last
// read it. `git stash -u` or a change of branch can take the folder itself away,
// and a worktree's copy is its agent's to edit.
const publishedDir = "published"

// Publish makes that copy, from what ReadPrompts gave.
func Publish(root string, prompts Files) error {
	files := Files{}
	for name, data := range prompts {
		files[publishedDir+strings.TrimPrefix(name, promptsDir)] = data
	}
	return files.mirror(queue.Path(root, ""), publishedDir)
}

func readEdited(root, name string) ([]byte, error) { return project.ReadConfig(ConfigPath(root, name)) }

// readInForce reads a file of swarmforge/ for a running swarm. Without `land`, an
// edit holds at once, and the published copy only stands in for a missing file.
func readInForce(root, name string) ([]byte, error) {
	published := queue.Path(root, publishedDir)
	if !(&project.Project{Root: root}).Lands() || !project.Exists(published) {
		data, err := readEdited(root, name)
		if !errors.Is(err, fs.ErrNotExist) || !project.Exists(ConfigPath(published, name)) {
			return data, err
		}
	}
	return readEdited(published, name)
}

// mirror writes the files below top, and removes all others from its folder dir.
func (files Files) mirror(top, dir string) error {
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := files.write(root); err != nil {
		return err
	}
	return fs.WalkDir(root.FS(), filepath.Clean(dir), func(name string, entry fs.DirEntry, err error) error {
		if _, wanted := files[name]; err != nil || wanted || entry.IsDir() {
			return err
		}
		return root.Remove(name)
	})
}

// branchFile names the branch that the root was on at the last launch. It lies
// with the mail, which `git clean` spares.
const branchFile = "branch"

// RecordBranch notes the branch that roles in the root merge on: "" for a
// detached HEAD.
func RecordBranch(p *project.Project, branch string) error {
	return queue.With(p, p.Root, func(q *queue.Queue) error { return q.Dir.Replace(branchFile, []byte(branch+"\n")) })
}

// RecordedBranch returns what RecordBranch noted. Other launchers note nothing.
func RecordedBranch(root string) (branch string, known bool) {
	data, err := project.ReadConfig(queue.Path(root, branchFile))
	return strings.TrimSpace(string(data)), err == nil
}
