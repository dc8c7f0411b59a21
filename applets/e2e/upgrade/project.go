// Package upgrade opens the stored projects that were stopped in the middle of a night, and finishes them.
package upgrade

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"swarmbox/applets/e2e/rig"
	"swarmbox/applets/e2e/shell"
	"swarmbox/protocol"
)

// A sample is a whole project, as text. To store one for a new format, with SWARMBOX_BINARY if not by this build:
//
//	SWARMBOX_SAMPLE=format2-land go test ./applets/e2e/upgrade -run FreshSample
//
// Never make a stored one anew: users have projects like it. It has these parts:
//
//	project/   the files, with "_git" for ".git" in their names, and each of git's indexes as a listing.
//	           Its .clones/ stands for the tasks' folders, but only those with uncommitted work
//	folders    the empty folders
//	objects    git's objects, as a stream for `git fast-import`
//	left/      for each task, what its agent last saw

// A Project is a shell in a project's root. Its agents run ~/agent.sh.
type Project struct {
	shell.Shell
	home string
}

func newProject(t *testing.T) Project {
	home, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	t.Cleanup(func() { check(t, rig.KillAll(home)) })
	for _, dir := range []string{"project", "left", "found"} {
		check(t, os.Mkdir(filepath.Join(home, dir), 0o777))
	}
	return Project{shell.Shell{T: t, Dir: filepath.Join(home, "project"), Env: rig.Environ(home)}, home}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (p Project) read(file string) string {
	p.T.Helper()
	data, err := os.ReadFile(file)
	check(p.T, err)
	return string(data)
}

func (p Project) write(file, text string) {
	p.T.Helper()
	check(p.T, os.MkdirAll(filepath.Dir(file), 0o777))
	check(p.T, os.WriteFile(file, []byte(text), 0o666))
}

func samplePath(name string) string { return filepath.Join(rig.Checkout(), "testdata", name) }

func (p Project) hostInJSON() string {
	host, err := os.Hostname()
	check(p.T, err)
	return `"` + host + `"`
}

// storeDir is where the project has its tasks' folders.
func (p Project) storeDir() string {
	return p.home + "/.local/state/swarmbox/projects/project-" + protocol.Digest(p.Dir)[:10]
}

// store takes out the project's path and the machine's name.
func (p Project) store(sample string) {
	check(p.T, os.Mkdir(sample, 0o777))
	check(p.T, os.CopyFS(sample+"/left", os.DirFS(p.home+"/left")))
	p.Run(`store=` + p.storeDir() + `; test -d $store/folders || exit 0
		mv $store/folders .clones; cp -R $store/history-sha1/objects .git
		for clone in .clones/*/project; do
			cp -R $clone/.git/objects/?? .git/objects 2>/dev/null || true
			test -n "$(git -C $clone status --porcelain 2>/dev/null)" || rm -rf ${clone%/*}
			rm -rf $clone/.git/objects/?? $clone/.git/logs
		done`)
	// Only an index, or a copy of one, leads to some of the blobs.
	p.write(sample+"/objects", p.Run(`git cat-file --batch-all-objects --batch-check | while read id type size; do
			case $type in
			blob) printf 'blob\ndata %s\n' $size; git cat-file blob $id ;;
			commit) git update-ref refs/sample/$id $id ;;
			esac
		done
		git fast-export $(git for-each-ref --format='%(refname)' refs/sample)
		rm -r .git/refs/sample .git/objects/?? .git/logs .git/worktrees/*/logs 2>/dev/null || true`))
	anywhere := strings.NewReplacer(p.storeDir(), "/STORE", p.home, "/HOME", p.hostInJSON(), `"HOST"`)
	p.write(sample+"/folders", p.Run("find . -type d -empty | sort"))
	p.walk(p.Dir, func(file string) {
		text := p.read(p.Dir + file)
		if filepath.Base(file) == "index" {
			text = p.With("GIT_INDEX_FILE=" + p.Dir + file).Run("git ls-files --stage")
		}
		p.write(sample+"/project"+strings.ReplaceAll(file, "/.git", "/_git"), anywhere.Replace(text))
	})
}

// Unpack makes a project of a stored sample.
func Unpack(t *testing.T, name string) Project {
	p, sample := newProject(t), samplePath(name)
	check(t, os.CopyFS(p.home+"/left", os.DirFS(sample+"/left")))
	here := strings.NewReplacer("/STORE", p.storeDir(), "/HOME", p.home, `"HOST"`, p.hostInJSON())
	p.walk(sample+"/project", func(file string) {
		p.write(p.Dir+strings.ReplaceAll(file, "/_git", "/.git"), here.Replace(p.read(sample+"/project"+file)))
	})
	p.With("sample="+sample, "store="+p.storeDir()).Run(`xargs mkdir -p <"$sample/folders"
		git init --quiet --bare ~/imported; git -C ~/imported fast-import --quiet <"$sample/objects"
		for git in .git $(find . -path './.clones/*/.git' -prune); do cp -R ~/imported/objects $git; done
		for index in $(find "$PWD" -name index); do
			mv $index ~/listing; GIT_INDEX_FILE=$index git update-index --index-info <~/listing
		done
		test ! -d .clones || { mkdir -p "$store"; mv .clones "$store/folders"; }
		git fsck --no-dangling; git update-index --refresh`)
	return p
}

// walk visits the regular files in a folder, each by its path from there, which starts with a slash.
func (p Project) walk(dir string, visit func(file string)) {
	check(p.T, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			visit(path[len(dir):])
		}
		return err
	}))
}
