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

	"swarmbox/gitcli"
	"swarmbox/protocol/safedir"
)

// A history is the bare repository that clones borrow from. Borrowing from the person's own
// would show agents the stash and every private branch, and break when git collects those.
// Nothing is ever deleted from it, so a task outlives a rebase of the branch.
type history struct {
	gitcli.Repo
	tip     string // of the branch
	tags    string // as lines of a packed-refs file
	shallow []byte // where a shallow repository's commits end
}

const packedRefs = "packed-refs"

// objectFormat names the hash function that made an id.
func objectFormat(id string) string {
	if len(id) == 64 {
		return "sha256"
	}
	return "sha1"
}

// historyOf returns the history that holds a commit. A project that is made anew at the same
// path may use the other hash function, and one repository cannot hold both.
func (s *Store) historyOf(commit string) gitcli.Repo {
	dir := filepath.Join(s.dir, "history-"+objectFormat(commit))
	return gitcli.Repo{Dir: dir}.With("--git-dir=" + dir)
}

// UpdateHistory copies what is new on the branch, which the first time is all of it.
func (s *Store) UpdateHistory() error {
	_, err := s.updateHistory()
	return err
}

func (s *Store) updateHistory() (h history, err error) {
	common, err := s.commonDir()
	if err != nil {
		return h, err
	}
	// A remote's branch is a local one there, as in the clones.
	branch, remote := "refs/heads/"+s.branch, "refs/remotes/"+s.branch
	out, err := s.root.Run("", "for-each-ref", "--format=%(objectname) %(refname)", branch, remote, "refs/tags")
	if err != nil {
		return h, err
	}
	var tip, tags string
	for line := range strings.Lines(out + "\n") {
		if id, ref, _ := strings.Cut(strings.TrimSpace(line), " "); ref == branch || ref == remote {
			tip = cmp.Or(tip, id)
		} else if strings.HasPrefix(ref, "refs/tags/") {
			tags += line
		}
	}
	if tip == "" {
		return h, fmt.Errorf("the branch %s is gone", s.branch)
	}
	refs := tip + " " + branch + "\n" + tags
	h = history{Repo: s.historyOf(tip), tip: tip, tags: tags}
	if h.shallow, err = os.ReadFile(filepath.Join(common, "shallow")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return h, err
	}

	dir, err := s.makeDir(filepath.Base(h.Dir))
	if err != nil {
		return h, err
	}
	defer dir.Close()
	lock, err := dir.Lock("swarmbox.lock")
	if err != nil {
		return h, err
	}
	defer lock.Close()
	// The refs are written last, so they say what the history holds for certain.
	had, _ := os.ReadFile(dir.Path(packedRefs))
	if shallow, _ := os.ReadFile(dir.Path("shallow")); !bytes.Equal(shallow, h.shallow) {
		had = nil // the same commits now have more, or fewer, ancestors
	}
	if string(had) == refs {
		return h, nil
	}
	if len(had) == 0 {
		err = h.create(dir, branch)
	}
	if err == nil {
		err = s.fill(h, idsIn(refs), idsIn(string(had)))
	}
	if err == nil {
		err = dir.Replace(packedRefs, []byte(refs))
	}
	if err != nil {
		return h, fmt.Errorf("cannot copy the history of %s to %s: %w", s.branch, h.Dir, err)
	}
	return h, nil
}

func idsIn(refs string) (ids []string) {
	for line := range strings.Lines(refs) {
		id, _, _ := strings.Cut(line, " ")
		ids = append(ids, id)
	}
	return ids
}

// create does without `git init`, whose files a power cut may leave empty.
func (h history) create(dir safedir.Dir, branch string) error {
	settings := "[core]\nrepositoryformatversion = 1\nbare = true\nfsync = objects,pack-metadata\n" +
		"[extensions]\nobjectformat = " + objectFormat(h.tip) + "\n"
	err := errors.Join(dir.Remove(packedRefs), dir.MakeDir("objects", "refs"),
		dir.Replace("HEAD", []byte("ref: "+branch+"\n")), dir.Replace("config", []byte(settings)))
	if err != nil {
		return err
	}
	if h.shallow == nil {
		return dir.Remove("shallow")
	}
	return dir.Replace("shallow", h.shallow)
}

func (s *Store) fill(h history, wanted, had []string) (err error) {
	if had, err = s.known(had...); err != nil {
		return err
	}
	// A partial clone lacks most of its old files, and git would fetch them one by one.
	isFirst := len(had) == 0
	err = gitcli.Transfer{From: s.root, To: h.Repo, Wanted: wanted, Except: had, Partial: isFirst}.Run()
	if err != nil || !isFirst {
		return err
	}
	if h.Do("rev-list", "--quiet", "--objects", "--no-walk", h.tip) == nil {
		return nil
	}
	return gitcli.Transfer{From: s.root, To: h.Repo, Wanted: []string{h.tip + "^{tree}"}}.Run()
}

// known leaves out the objects that the person's repository lacks, as after a rebase and a gc.
func (s *Store) known(ids ...string) ([]string, error) {
	isNone := func(id string) bool { return id == "" }
	if ids = slices.DeleteFunc(ids, isNone); len(ids) == 0 {
		return nil, nil
	}
	ids, err := s.root.IDs(ids...)
	return slices.DeleteFunc(ids, isNone), err
}
