package workspace

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"swarmbox/gitcli"
	"swarmbox/gitcli/checkout"
	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/safedir"
)

// Git opens the clone's .git, or a folder within that, by a way that has no link. Its error is a
// *safedir.Damage if there is none.
func (f *Folder) Git(within ...string) (safedir.Dir, error) {
	dir, err := f.home.Sub(append([]string{filepath.Base(f.Dir), ".git"}, within...)...)
	return dir, f.Blame(err)
}

// broken is the error for a clone that no further try can use.
func (f *Folder) broken(cause error) error { return &safedir.Damage{Path: f.Dir, Cause: cause} }

// Blame takes an error in reading the clone for the clone's own fault, unless the machine
// may be the cause.
func (f *Folder) Blame(err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	if err == nil || safedir.IsDamage(err) || safedir.IsUnreachable(err) || errno == syscall.ENOSPC {
		return err
	}
	return f.broken(err)
}

// Head returns the commit that the clone is at. Its error is a *safedir.Damage if the clone
// is lost or broken.
func (f *Folder) Head() (string, error) {
	git, err := f.Git()
	if err != nil {
		return "", err
	}
	defer git.Close()
	const most = 64 << 20 // room for half a million tags
	data, _, err := git.Read("HEAD", most)
	head := strings.TrimSpace(string(data))
	if ref, isBranch := strings.CutPrefix(head, "ref: "); isBranch {
		if data, _, err = git.Read(ref, most); errors.Is(err, fs.ErrNotExist) {
			data, _, err = git.Read(packedRefs, most)
			before, _, _ := bytes.Cut(data, []byte(" "+ref+"\n"))
			data = before[bytes.LastIndexByte(before, '\n')+1:]
		}
		head = strings.TrimSpace(string(data))
	}
	if err == nil && !protocol.IsCommitID(head) {
		err = errors.New("its HEAD is at no commit")
	}
	return head, f.Blame(err)
}

// soundHead is Head for a clone that work is to go on in. Nothing runs there now, so it also
// removes the locks of a git that was killed.
func (f *Folder) soundHead() (string, error) {
	if f.Run == "" {
		return "", f.broken(errors.New("it has not been made"))
	}
	head, err := f.Head()
	if err != nil {
		return "", err
	}
	objects, err := f.objects(f.History())
	if err != nil {
		return "", err
	}
	// A git that cannot read the index or the settings fails at every command.
	git := filepath.Join(f.Dir, ".git")
	objects.Index = filepath.Join(git, "index")
	for _, probe := range [][]string{
		{"diff-index", "--cached", "--name-only", "--ignore-submodules=all", head, "--"},
		{"config", "--no-includes", "--file", filepath.Join(git, "config"), "--list"},
	} {
		if err := objects.Do(probe...); gitcli.GaveUp(err) {
			return "", f.broken(err)
		} else if err != nil {
			return "", err
		}
	}
	return head, checkout.ClearLocks(git)
}

// objects returns the history as a repository that reads and writes the clone's objects, and
// goes by none of its settings. git would follow a link there, and wait on a FIFO for ever.
func (f *Folder) objects(history string) (gitcli.Repo, error) {
	git, err := f.Git()
	if err != nil {
		return gitcli.Repo{}, err
	}
	defer git.Close()
	for _, name := range []string{"objects", "index", "config"} {
		err = errors.Join(err, filepath.WalkDir(git.Path(name), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && !entry.Type().IsRegular() {
				return &safedir.Damage{Path: path, Cause: errors.New("not a regular file")}
			}
			if errors.Is(err, fs.ErrNotExist) && name == "index" {
				return nil // nothing is checked out yet
			}
			return err
		}))
	}
	if err == nil {
		// The agent could have named any other repository on the machine to borrow from.
		err = git.ReplaceUnsynced(alternatesFile, []byte(history+"/objects\n"))
	}
	repo := gitcli.Repo{Dir: history, Env: []string{"GIT_OBJECT_DIRECTORY=" + git.Path("objects")}}.WithoutHooks()
	return repo.With("--git-dir="+history, "-c", "core.commitGraph=false", "-c", "core.multiPackIndex=false",
		"-c", "pack.useBitmaps=false"), f.Blame(err)
}

// bringIn copies commits from the person's repository to the clone.
func (f *Folder) bringIn(h history, commits ...string) error {
	commits = slices.Compact(commits)
	if slices.ContainsFunc(commits, func(commit string) bool { return commit != h.tip }) {
		objects, err := f.objects(h.Dir)
		if err != nil {
			return err
		}
		err = gitcli.Transfer{From: f.store.root, To: objects, Wanted: commits, Except: []string{h.tip}}.Run()
		if err != nil {
			return err
		}
	}
	return f.bringLargeFiles(commits)
}

// TakeIn copies a commit of the clone, given by its id or the start of that, to the person's
// repository, where it survives a power cut. If it contains what the role was given, it is the
// task's last commit from then on. The error is a *safedir.Damage if the commit is refused.
func (f *Folder) TakeIn(commit string) (id string, err error) {
	if strings.HasPrefix(f.Taken, commit) {
		return f.Taken, nil
	}
	objects, err := f.objects(f.History())
	if err != nil {
		return "", err
	}
	object, err := objects.ByPrefix(commit)
	if err == nil && object.Type != "commit" {
		err = gitcli.ErrMissing
	}
	if gitcli.NamesNoObject(err) || gitcli.GaveUp(err) {
		return "", f.broken(fmt.Errorf("it lacks the commit %s", protocol.Short(commit)))
	}
	if err == nil {
		err = f.copyOut(objects, object.ID)
	}
	if err != nil || f.Task == "" {
		return object.ID, err
	}
	if f.Given != "" {
		if contained, err := f.store.root.Contains(object.ID, f.Given); !contained {
			return object.ID, err
		}
	}
	ref, baseRef := f.refs()
	if err := f.store.root.SetRefs(map[string]string{ref: object.ID, baseRef: f.Base}); err != nil {
		return "", err
	}
	f.Taken = object.ID
	return object.ID, f.Save()
}

// TakeInHead is TakeIn for the commit that the clone is at.
func (f *Folder) TakeInHead() error {
	head, err := f.Head()
	if err == nil {
		_, err = f.TakeIn(head)
	}
	return err
}

func (f *Folder) copyOut(objects gitcli.Repo, commit string) error {
	s := f.store
	common, err := s.commonDir()
	if err != nil {
		return err
	}
	had, err := s.known(f.Base, f.Taken)
	if err != nil {
		return err
	}
	wanted := []string{commit, f.Base}
	err = gitcli.Transfer{From: objects, To: s.root, Wanted: wanted, Except: had, Distrust: true}.Run()
	if errors.Is(err, gitcli.ErrUnpackable) {
		// No agent can mend that, so the next run gets a new clone.
		f.Run = ""
		return errors.Join(f.broken(err), f.Save())
	}
	if gitcli.GaveUp(err) {
		return f.broken(fmt.Errorf("its commit %s is refused: %w", protocol.Short(commit), err))
	}
	if err != nil {
		return err
	}
	if err := checkout.SyncObjects(s.root, common, commit, f.Base); err != nil {
		return err
	}
	return f.takeLargeFiles(commit)
}

// Git LFS keeps a large file's content beside the objects, so no pack carries it.

// largeFiles returns where, within a git folder, the contents of a commit's large files lie.
func (s *Store) largeFiles(commit string) (names []string, err error) {
	out, err := s.root.Run("", "lfs", "ls-files", "--long", commit)
	for line := range strings.Lines(out) {
		if id, _, _ := strings.Cut(line, " "); protocol.IsCommitID(id) {
			names = append(names, filepath.Join(largeDir, id[:2], id[2:4], id))
		}
	}
	return names, err
}

const largeDir = "lfs/objects"

// bringLargeFiles copies those that the person has. The checkout fetches any others.
func (f *Folder) bringLargeFiles(commits []string) error {
	common := f.store.layout.Common
	// The folder alone says little: other tools make it too, in repositories that have no such files.
	if entries, _ := os.ReadDir(filepath.Join(common, largeDir)); len(entries) == 0 {
		return nil
	}
	git, err := os.OpenRoot(filepath.Join(f.Dir, ".git"))
	if err != nil {
		return err
	}
	defer git.Close()
	for _, commit := range commits {
		names, err := f.store.largeFiles(commit)
		for _, name := range names {
			err = errors.Join(err, copyTree(filepath.Join(common, name), git, name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// takeLargeFiles hands each new one to LFS, which stores it under the name that its bytes deserve.
func (f *Folder) takeLargeFiles(commit string) error {
	git, err := f.Git()
	if err != nil {
		return err
	}
	defer git.Close()
	if used, _ := git.Exists(largeDir); !used {
		return nil
	}
	names, err := f.store.largeFiles(commit)
	if err != nil {
		return err
	}
	for _, name := range names {
		stored := filepath.Join(f.store.layout.Common, name)
		// One that the clone lacks too has never been fetched.
		if inClone, _ := git.Exists(name); !inClone || project.Exists(stored) {
			continue
		}
		file, err := git.OpenFile(name, os.O_RDONLY)
		if err == nil {
			_, err = f.store.root.Feed(file, "lfs", "clean")
			file.Close()
		}
		if err != nil || !project.Exists(stored) {
			return f.broken(cmp.Or(err, fmt.Errorf("the large file %s is damaged", name)))
		}
	}
	return nil
}
