package upgrade

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"swarmbox/applets/e2e/rig"
)

// A sample is a whole project, as text. To store one for a new format, with SWARMBOX_BINARY if not by this build:
//
//	SWARMBOX_SAMPLE=format2-land go test ./applets/e2e/upgrade -run FreshSample
//
// Never make a stored one anew: users have projects like it. It has these parts:
//
//	project/   the files, with "_git" for ".git" in their names, and each of git's indexes as a listing
//	folders    the empty folders
//	objects    git's objects, as a stream for `git fast-import`
//	left/      for each task, what its agent last saw

func TestFreshSample(t *testing.T) {
	p := newProject(t)
	p.leaveTasks()
	p.expectTasks(asLeft)
	if name := os.Getenv("SWARMBOX_SAMPLE"); name != "" {
		p.store(samplePath(name))
		return
	}
	p.finish()
}

func samplePath(name string) string { return filepath.Join(rig.Checkout(), "testdata", name) }

// leaveTasks runs a night, and stops it when the tasks stand asLeft.
func (p project) leaveTasks() {
	p.useAgent("leave.sh")
	p.write(p.Dir+"/swarmforge/swarmforge.conf", `window coder sh coder task -c '. "$HOME/agent.sh"'
window reviewer sh reviewer batch -c '. "$HOME/agent.sh"'
`)
	p.write(p.Dir+"/swarmforge/handoff.conf", `chain coder reviewer
land main
check while test -e "$HOME/slow"; do touch "$HOME/checking"; sleep 0.05; done; test -s shared.txt
protect rules.txt
workers coder 4
workers reviewer 2
confine off
`)
	p.Run(`send() { name=$1; shift; swarmbox send --task $name --message "Do $name." "$@"; }
		await() { until eval "$1"; do sleep 0.05; done; }
		seen() { await "grep -qs '${2-.}' ~/left/$1"; }
		ends() { swarmbox wait $1 || test $? = $2; }

		git init --quiet --template=
		for name in shared other rules spare; do echo first >$name.txt; done
		git add --all; git commit --quiet --message First
		echo "the person's own" >mine.txt
		swarmbox up --headless

		send protected; ends protected 4
		send question; ends question 4
		send answered; ends answered 4
		send failed; ends failed 3
		send blocked --after question
		send cancelled --after question; swarmbox cancel cancelled
		send finished; swarmbox wait finished

		for name in merging resolving; do send $name; seen $name; done
		echo person | tee shared.txt >other.txt; git commit --quiet --all --message 'Move the tip'
		touch ~/tip-moved; ends merging 4; seen resolving ^UU

		touch ~/slow; send landing; await 'test -e ~/checking'
		send reviewing; seen reviewing untracked
		send between; await 'swarmbox tasks between | grep -q "coder passed"'
		for name in editing committed untouched outbox; do send $name; seen $name; done
		swarmbox answer answered Yes.; send waiting
		await '! find .swarmforge .worktrees -path "*/outbox/*.handoff" | grep -q .'

		stop_handoff_daemon.sh; touch ~/daemon-stopped
		await 'find .swarmforge .worktrees -path "*/outbox/*.handoff" | grep -q .'
		swarmbox down; rm ~/slow`)
}

func (p project) hostInJSON() string {
	host, err := os.Hostname()
	check(p.T, err)
	return `"` + host + `"`
}

// store takes out the project's path and the machine's name.
func (p project) store(sample string) {
	check(p.T, os.Mkdir(sample, 0o777))
	check(p.T, os.CopyFS(sample+"/left", os.DirFS(p.home+"/left")))
	// Only an index, or a copy of one, leads to some of the blobs.
	p.write(sample+"/objects", p.Run(`git cat-file --batch-all-objects --batch-check | while read id type size; do
			case $type in
			blob) printf 'blob\ndata %s\n' $size; git cat-file blob $id ;;
			commit) git update-ref refs/sample/$id $id ;;
			esac
		done
		git fast-export $(git for-each-ref --format='%(refname)' refs/sample)
		rm -r .git/refs/sample .git/objects/*/ .git/logs .git/worktrees/*/logs 2>/dev/null || true`))
	anywhere := strings.NewReplacer(p.home, "/HOME", p.hostInJSON(), `"HOST"`)
	p.write(sample+"/folders", p.Run("find . -type d -empty | sort"))
	p.walk(p.Dir, func(file string) {
		text := p.read(p.Dir + file)
		if filepath.Base(file) == "index" {
			text = p.With("GIT_INDEX_FILE=" + p.Dir + file).Run("git init --quiet ~/empty; git -C ~/empty ls-files --stage")
		}
		p.write(sample+"/project"+strings.ReplaceAll(file, "/.git", "/_git"), anywhere.Replace(text))
	})
}

func unpack(t *testing.T, name string) project {
	p, sample := newProject(t), samplePath(name)
	check(t, os.CopyFS(p.home+"/left", os.DirFS(sample+"/left")))
	here := strings.NewReplacer("/HOME", p.home, `"HOST"`, p.hostInJSON())
	p.walk(sample+"/project", func(file string) {
		p.write(p.Dir+strings.ReplaceAll(file, "/_git", "/.git"), here.Replace(p.read(sample+"/project"+file)))
	})
	p.With("sample=" + sample).Run(`xargs mkdir -p <"$sample/folders"
		git init --quiet --bare ~/imported; git -C ~/imported fast-import --quiet <"$sample/objects"
		cp -R ~/imported/objects .git; rm -rf ~/imported
		for index in $(find "$PWD/.git" -name index); do
			mv $index ~/listing; GIT_INDEX_FILE=$index git update-index --index-info <~/listing
		done
		git fsck --no-dangling; git update-index --refresh`)
	return p
}

// walk visits the regular files in a folder, each by its path from there, which starts with a slash.
func (p project) walk(dir string, visit func(file string)) {
	check(p.T, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			visit(path[len(dir):])
		}
		return err
	}))
}
