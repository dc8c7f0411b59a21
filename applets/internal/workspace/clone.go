package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"swarmbox/gitcli"
	"swarmbox/protocol/project"
)

// make replaces the clone with a new one, at next.Taken or else at the branch's tip.
func (f *Folder) make(h history, next State, also string) (err error) {
	next.Taken = cmp.Or(next.Taken, h.tip)
	if next.Base == "" && next.Taken != h.tip {
		next.Base, _ = f.store.root.Run("", "merge-base", next.Taken, h.tip) // they may share no history
	}
	next.Base = cmp.Or(next.Base, h.tip)
	if err := f.home.Remove(stateFile); err != nil {
		return err
	}
	f.State = State{}
	if err := errors.Join(f.store.discard(f.Dir), f.store.discard(f.SandboxHome())); err != nil {
		return err
	}
	if err := f.clone(h, next.Taken, next.Base, also); err != nil {
		return fmt.Errorf("cannot make the folder %s: %w", f.Dir, err)
	}
	f.State, f.IsNew = next, true
	return f.saveWithCarried(h)
}

func (f *Folder) clone(h history, commit, base, also string) error {
	s := f.store
	settings, shared, err := s.readSettings()
	if err != nil {
		return err
	}
	// Its refs are plain files, whatever the person's are, so that we can read them without git.
	parent := gitcli.Repo{Dir: filepath.Dir(f.Dir), Env: []string{"GIT_DEFAULT_REF_FORMAT=files"}}.WithoutHooks()
	err = parent.Do("init", "--quiet", "--template=", "--object-format="+objectFormat(h.tip), f.Dir)
	if err != nil {
		return err
	}
	if err := f.furnish(h, base, settings, shared); err != nil {
		return err
	}
	// A commit that the person's repository lacks is for the agent's merge to report.
	others, err := s.known(also)
	if err != nil {
		return err
	}
	if err := f.bringIn(h, append(others, commit, base)...); err != nil {
		return err
	}
	// Before the sources, so that no build takes what was kept for newer than those.
	if err := f.seed(); err != nil {
		return err
	}
	f.filtersOff = otherFiltersOff(settings)
	clone := gitcli.Repo{Dir: f.Dir}.WithoutHooks().With(f.filtersOff...).With("-c", "checkout.workers=0")
	// Submodules and large files may have to be fetched. The addresses stay out of the clone.
	for name, value := range settings {
		if name == "remote.origin.url" || name == "lfs.url" || strings.HasPrefix(name, "submodule.") {
			clone = clone.With("-c", name+"="+value)
		}
	}
	stops := []string{commit}
	if base != commit && project.Exists(filepath.Join(s.layout.Common, "modules")) {
		stops = []string{base, commit} // so that a merge of the base finds its submodules' commits
	}
	for _, stop := range stops {
		err := clone.Do("checkout", "--quiet", "--force", "--detach", "--no-recurse-submodules", stop, "--")
		if err != nil {
			return err
		}
		f.Trouble = SubmoduleFailure(clone.CloneSubmodules(s.layout.Common), s.root.Dir)
	}
	f.Trouble = errors.Join(f.Trouble, f.checkKept(clone))
	// git replaces an index and never writes into one, so this stays the index of our own checkout.
	if err := f.home.Remove(ownIndex); err != nil {
		return err
	}
	if err := os.Link(filepath.Join(f.Dir, ".git", "index"), f.home.Path(ownIndex)); err != nil {
		return err
	}
	return f.include()
}

// otherFiltersOff returns the options that keep git from running any filter but those of LFS and
// git-crypt. Another may be a script in the checkout, which a task could have rewritten, and our
// git has no sandbox. The files are then as in any fresh clone.
func otherFiltersOff(settings map[string]string) (options []string) {
	for name := range settings {
		filter, isFilter := strings.CutPrefix(name, "filter.")
		if isFilter && !strings.HasPrefix(filter, "lfs.") && !strings.HasPrefix(filter, "git-crypt") {
			options = append(options, "-c", name+"=")
		}
	}
	return options
}

const ownIndex = ".index"

// Changed returns the tracked files that differ from how Ready has just checked them out. It asks
// the person's repository, since the clone's is not to be trusted once anything has run there.
func (f *Folder) Changed() ([]string, error) {
	root := f.store.root.With(f.filtersOff...).With("--work-tree="+f.Dir, "-c", "core.sparseCheckout=false",
		"-c", "core.splitIndex=false", "-c", "diff.autoRefreshIndex=true")
	root.Index, root.Env = f.home.Path(ownIndex), []string{"GIT_ATTR_SOURCE=" + f.Taken}
	return root.List("diff", "--name-only", "--no-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=all", "-z")
}

// SubmoduleFailure adds the remedy to any error in getting a new checkout's submodules.
func SubmoduleFailure(err error, root string) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot get the submodules: %w\n"+
		"Run `git submodule update --init` in %s, or leave one out with `git config submodule.NAME.update none`",
		err, root)
}

// furnish gives an empty repository its history and refs, and what it shares with the person's.
func (f *Folder) furnish(h history, base string, settings map[string]string, shared string) error {
	top, err := os.OpenRoot(f.Dir)
	if err != nil {
		return err
	}
	defer top.Close()
	common := f.store.layout.Common
	// A folder of hooks that the settings name from the top of the checkout works in the clone too. Any
	// other is copied beside .git/hooks: a global hook that calls the one there must not call itself.
	if hooks := expandHome(settings["core.hookspath"]); filepath.IsAbs(hooks) {
		shared += "[core]\nhooksPath = .git/global-hooks\n"
		err = copyTree(hooks, top, ".git/global-hooks")
	}
	// git-crypt's filter looks for its keys in the repository.
	for _, name := range []string{"hooks", "info/attributes", "git-crypt"} {
		err = errors.Join(err, copyTree(filepath.Join(common, name), top, ".git/"+name))
	}
	ownIgnores := cmp.Or(settings["core.excludesfile"], cmp.Or(os.Getenv("XDG_CONFIG_HOME"), "~/.config")+"/git/ignore")
	ignored := ""
	for _, file := range []string{expandHome(ownIgnores), filepath.Join(common, "info", "exclude")} {
		text, _ := os.ReadFile(file) // as in git, a file that cannot be read ignores nothing
		ignored += string(text) + "\n"
	}
	for name, text := range map[string]string{
		alternatesFile: h.Dir + "/objects\n",
		packedRefs:     base + " refs/heads/" + f.store.branch + "\n" + h.tags,
		"shallow":      string(h.shallow),
		"info/exclude": ignored,
		"config":       shared + ownSettings,
	} {
		err = errors.Join(err, appendTo(top, ".git/"+name, text))
	}
	return err
}

const alternatesFile = "objects/info/alternates"

func expandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	return path
}

// isShared reports whether a clone gets one of the person's settings: who they are, their
// hooks, and what decides the bytes of a commit.
func isShared(name string) bool {
	for start := range strings.FieldsSeq("user.name user.email author. committer. i18n. hook. core.hookspath " +
		"core.autocrlf core.eol core.safecrlf core.whitespace filter.") {
		if strings.HasPrefix(name, start) {
			return true
		}
	}
	return strings.HasPrefix(name, "merge.") && strings.HasSuffix(name, ".driver")
}

// ownSettings overrule the person's global ones. Nobody is there to unlock a key, and a git
// that went on in the background would outlive the agent's run.
const ownSettings = "[commit]\ngpgSign = false\n[tag]\ngpgSign = false\n[merge]\nverifySignatures = false\n" +
	"[core]\nfsmonitor = false\nsplitIndex = false\n[gc]\nauto = 0\n[maintenance]\nauto = false\n"

// readSettings returns the last value of each of the person's settings, and the text of those that a
// clone shares. That has every value, in order: a hook may have several events, and hooks run in turn.
func (s *Store) readSettings() (settings map[string]string, shared string, err error) {
	// Not through s.root, whose options would show among the settings, and turn the clone's hooks off.
	entries, err := gitcli.Repo{Dir: s.root.Dir}.List("config", "--list", "-z")
	settings = map[string]string{}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	for _, entry := range entries {
		name, value, hasValue := strings.Cut(entry, "\n")
		if !hasValue {
			value = "true"
		}
		settings[name] = value
		if !isShared(name) {
			continue
		}
		last := strings.LastIndex(name, ".")
		section := name[:last]
		if top, middle, found := strings.Cut(section, "."); found {
			section = top + ` "` + quote(middle) + `"`
		}
		shared += "[" + section + "]\n" + name[last+1:] + ` = "` + quote(value) + "\"\n"
	}
	return settings, shared, err
}

func appendTo(top *os.Root, name, text string) error {
	if text == "" {
		return nil
	}
	if err := top.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	file, err := top.OpenFile(name, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
