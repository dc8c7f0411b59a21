package setup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"swarmbox/applets/internal/clients"
	"swarmbox/gitcli"
	"swarmbox/gitcli/checkout"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
)

// usedFile, in a worktree's git folder, says that a sandbox has been let write there.
const usedFile = "swarmbox-used"

// caches returns the folders that builds write to, besides the project's. The
// tools' own homes stay read-only: they hold programs and settings.
func caches() []string {
	home, homeErr := os.UserHomeDir()
	cache, cacheErr := os.UserCacheDir()
	if homeErr != nil || cacheErr != nil {
		return nil
	}
	goPath, _, _ := strings.Cut(cmp.Or(os.Getenv("GOPATH"), home+"/go"), ":")
	cargo := cmp.Or(os.Getenv("CARGO_HOME"), home+"/.cargo")
	dirs := []string{
		cache, os.Getenv("GOCACHE"), os.Getenv("GOMODCACHE"), goPath + "/pkg",
		cargo + "/registry", cargo + "/git", home + "/.npm/_cacache", home + "/.m2/repository",
	}
	return slices.DeleteFunc(dirs, func(dir string) bool { return !filepath.IsAbs(dir) })
}

// programsInCaches returns the parts of the caches whose code runs outside any
// sandbox: the clients' own, and each that leads to a folder on PATH.
func programsInCaches() (dirs []string) {
	if cache, err := os.UserCacheDir(); err == nil {
		dirs = []string{cache + "/claude", cache + "/copilot", cache + "/opencode", cache + "/" + BinaryName}
	}
	for _, cache := range caches() {
		for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
			if rest, inside := strings.CutPrefix(resolve(dir), resolve(cache)+"/"); inside {
				top, _, _ := strings.Cut(rest, "/") // a deeper folder could be moved away
				dirs = append(dirs, filepath.Join(cache, top))
			}
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// baseSandbox lets a command write a worktree and the caches.
func baseSandbox(root, worktree string, settings config.Settings) (*clients.Sandbox, error) {
	box := &clients.Sandbox{
		Root:    root,
		Write:   []string{worktree},
		Network: settings.OpenNetwork,
	}
	for _, dir := range programsInCaches() {
		// Only what exists can be protected.
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		box.ReadOnly = append(box.ReadOnly, dir)
	}
	for _, dir := range caches() {
		if project.Exists(dir) && !project.Within(dir, box.Write...) {
			box.Write = append(box.Write, dir)
		}
	}
	return box, nil
}

// agentSandbox adds what a commit needs, and nothing from which git would take
// a setting or a hook.
func agentSandbox(root, worktree string, settings config.Settings) (*clients.Sandbox, error) {
	if strings.ContainsAny(worktree, "*?[]") {
		return nil, fmt.Errorf("the clients' sandboxes take the path %q for a pattern; rename the folder", worktree)
	}
	repo := gitcli.Repo{Dir: worktree}
	layout, layoutErr := repo.Layout()
	box, err := baseSandbox(root, worktree, settings)
	if err := errors.Join(layoutErr, err); err != nil {
		return nil, err
	}
	box.Ignored = repo.UserIgnores()
	box.Filters = repo.FilterSettings()
	box.GitSettings, _ = strconv.Atoi(os.Getenv("GIT_CONFIG_COUNT"))
	// Only what exists can be protected, and git takes these for absent while empty.
	own := layout.GitDir + "/config.worktree"
	err = errors.Join(touch(own), touch(layout.Common+"/packed-refs"))
	folders := []string{"hooks", "info", "modules", checkout.MoverDir}
	for _, name := range folders {
		err = errors.Join(err, os.MkdirAll(filepath.Join(layout.Common, name), 0o777))
	}
	box.Write = append(box.Write, layout.GitDir)
	box.ReadOnly = slices.Concat(box.ReadOnly, []string{own}, existing(layout.Common, append(folders, "config")...))
	if worktree == root {
		box.ReadOnly = append(box.ReadOnly, existing(root, project.ConfigDir, project.WorktreesDir)...)
	}
	if runtime.GOOS == "darwin" {
		box.ReadOnly = append(box.ReadOnly, guardedByPath(layout)...)
	}
	if layout.GitDir == layout.Common {
		box.ReadOnly = append(box.ReadOnly, existing(layout.Common, "worktrees")...)
		return box, err
	}
	err = errors.Join(err, touch(filepath.Join(layout.GitDir, usedFile)))
	// Claude Code opens all of the shared folder by itself, and denying that would deny
	// what a commit needs too. So its parts are named, for where withGitClosed does not apply.
	// They are made now, or a link that an agent put in their place would be granted next.
	shared := []string{"objects", "lfs"}
	if rerere, _ := repo.Setting("rerere.enabled"); rerere != "" { // unasked, the folder would turn it on
		shared = append(shared, "rr-cache")
	}
	for _, name := range shared {
		err = errors.Join(err, os.MkdirAll(filepath.Join(layout.Common, name), 0o777))
	}
	box.Write = append(box.Write, existing(layout.Common, shared...)...)
	box.ReadOnly = slices.Concat(box.ReadOnly, []string{worktree + "/.git"},
		existing(layout.GitDir, "commondir", "gitdir", readyFile, usedFile),
		existing(layout.Common, "HEAD", "index", "packed-refs"))
	// The packs hold the history. Only a fetch adds one, or a file that git takes for big.
	if big, _ := repo.Setting("core.bigFileThreshold"); !box.Network && big == "" {
		box.ReadOnly = append(box.ReadOnly, existing(layout.Common, "objects/info", "objects/pack")...)
	}
	refs := existing(layout.Common, "refs", "logs", "reftable")
	if settings.Land == "" {
		box.Write = append(box.Write, refs...) // the role is on a branch
	} else {
		box.ReadOnly = append(box.ReadOnly, refs...)
	}
	return box, err
}

// guardedByPath returns the rest of what the person's own git would obey. Most of it is yet
// to be made, so only macOS's sandbox, which goes by paths, can guard it. Linux has withGitClosed.
func guardedByPath(layout gitcli.Layout) []string {
	paths := []string{filepath.Join(layout.Common, "commondir")}
	if layout.GitDir == layout.Common {
		return paths
	}
	for name := range strings.FieldsSeq("config.worktree shallow MERGE_HEAD rebase-merge rebase-apply sequencer") {
		paths = append(paths, filepath.Join(layout.Common, name))
	}
	worktrees, _ := os.ReadDir(filepath.Dir(layout.GitDir)) // its own is among them
	for _, other := range worktrees {
		if other.Name() != filepath.Base(layout.GitDir) {
			paths = append(paths, filepath.Join(filepath.Dir(layout.GitDir), other.Name()))
		}
	}
	return paths
}

// existing returns the paths of those names that are in dir.
func existing(dir string, names ...string) (paths []string) {
	for _, name := range names {
		if path := filepath.Join(dir, name); project.Exists(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func touch(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	return file.Close()
}
