package upgrade

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"github.com/gofrs/flock"

	"swarmbox/applets/e2e/rig"
	"swarmbox/protocol"
)

func TestMain(m *testing.M) { rig.Main(m) }

func (p Project) useAgent(script string) {
	p.write(p.home+"/agent.sh", p.read("testdata/agent.sh")+p.read("testdata/"+script))
}

// asLeft is how the tasks of a sample stand: the state, the role, and the reason for a hold.
var asLeft = map[string]string{
	"finished":  "finished",
	"cancelled": "cancelled coder",
	"question":  "held coder question",    // with a commit, and staged, unstaged, deleted and untracked files
	"merging":   "held reviewer question", // in the middle of a merge that has a conflict
	"protected": "held reviewer protected",
	"failed":    "failed coder",     // with a commit and uncommitted files
	"blocked":   "blocked coder",    // by the question
	"landing":   "working",          // its check was running
	"reviewing": "working reviewer", // in process as a batch, with a commit and uncommitted files
	"resolving": "working reviewer", // in process, in the middle of a merge
	"between":   "working reviewer", // no reviewer is free
	"editing":   "working coder",    // in process, with a commit and uncommitted files
	"committed": "working coder",    // in process, with a commit
	"untouched": "working coder",    // in process, with nothing done
	"outbox":    "working coder",    // its pass has not been delivered
	"answered":  "working coder",    // its work was put down for a question, and the answer waits
	"waiting":   "working coder",    // no coder has seen it
}

func (p Project) expectTasks(want map[string]string) {
	p.T.Helper()
	var list struct {
		Tasks []struct{ Task, State, Role, Hold string }
	}
	check(p.T, json.Unmarshal([]byte(p.Run("swarmbox tasks --json")), &list))
	got := map[string]string{}
	for _, task := range list.Tasks {
		got[task.Task] = strings.TrimSpace(task.State + " " + task.Role + " " + task.Hold)
	}
	if !maps.Equal(got, want) {
		p.T.Fatalf("the tasks are\n%v, want\n%v", got, want)
	}
}

// finish takes every task to its end. Each agent must find its task's files as the last one left them.
func (p Project) finish() {
	p.T.Helper()
	p.useAgent("finish.sh")
	p.Run(`swarmbox up --headless
		swarmbox answer question 'This way.'; swarmbox answer merging Both.
		swarmbox approve protected; swarmbox retry failed
		swarmbox wait --timeout 2m || { swarmbox status; swarmbox tasks; tail -n 40 .swarmforge/daemon/*.log; exit 1; }
		swarmbox status; swarmbox down`)
	ended := map[string]string{}
	for name := range asLeft {
		ended[name] = "finished"
	}
	ended["cancelled"] = asLeft["cancelled"]
	p.expectTasks(ended)
	for _, name := range strings.Fields("question merging failed reviewing resolving between editing committed " +
		"outbox answered") {
		if left, found := p.read(p.home+"/left/"+name), p.read(p.home+"/found/"+name); left != found {
			p.T.Errorf("%s was left as\n%s\nand found as\n%s", name, left, found)
		}
	}
	delete(ended, "cancelled")
	for name := range ended {
		p.Run("git log --format=%B main | grep -cx 'Task: "+name+"'; git show main:"+name+".txt", `\A1\ncoder`)
	}
	p.Run("git status --porcelain; cat shared.txt other.txt rules.txt; ls *-notes/idea.txt | wc -l; ! ls spare.txt",
		`\A\?\? mine.txt\nboth\nboth\nchanged\n *7\n`)
}

func TestStoredSamples(t *testing.T) {
	for _, name := range []string{"format2-land", "format3-land"} {
		t.Run(name, func(t *testing.T) {
			p := Unpack(t, name)
			p.expectTasks(asLeft)
			p.finish()
		})
	}
}

// The steps that change an old project are refused, and those that only read it work.
func TestFormat2BeforeItIsCarriedOver(t *testing.T) {
	p := Unpack(t, "format2-land")
	for _, command := range []string{"handoffd", "swarmbox work coder", "cd .worktrees/coder; ready_for_next.sh",
		"cd .worktrees/coder@2; done_with_current.sh --pass Done.", "SWARMFORGE_ROLE=reviewer ready_for_next.sh"} {
		p.Exits(1, command, "`swarmbox up` or `swarmbox prepare`")
	}
	p.Run("swarmbox status || true", `coder@2 .*committed`, `reviewer@2 .*resolving`, "swarmbox up")

	// A process that runs is known by its lock.
	for lock, take := range map[string]func(*flock.Flock) error{
		".swarmforge/daemon/handoffd.lock":                                       (*flock.Flock).Lock,
		".swarmforge/daemon/worker-coder@2.supervisor":                           (*flock.Flock).Lock,
		".worktrees/reviewer/.swarmforge/handoffs/roles/reviewer/listening.lock": (*flock.Flock).RLock,
	} {
		held := flock.New(p.Dir + "/" + lock)
		check(t, take(held))
		p.Exits(1, "swarmbox prepare", "Run `swarmbox down` first")
		check(t, held.Close())
	}
	p.expectTasks(asLeft)
}

func TestFormat2KeepsItsHistoryAndLosesItsWorktrees(t *testing.T) {
	p := Unpack(t, "format2-land")
	const stories = `for task in finished failed merging resolving; do swarmbox tasks $task --json; done |
		sed 's|"[^"]*/handoffs/|"|g'; swarmbox trace --json | grep -c '"id"'`
	before := p.Run(stories, "logs/.*log")
	p.Run("swarmbox prepare", "carried over", "!Warning")
	if after := p.Run(stories); after != before {
		t.Errorf("the stories were\n%s\nand are\n%s", before, after)
	}
	p.Run("git worktree list | wc -l; ! ls .worktrees", `\A *1\n`)
	p.expectTasks(asLeft)
	// Only what is staged during a conflict is in no commit, and git keeps that for two weeks.
	p.Run("git reflog expire --all --expire=now; git gc --quiet")
	p.finish()
	p.Run("find .swarmforge/handoffs/carried -type f", `\A\z`)
}

func TestWorktreeStaysForWhatNoBackupHolds(t *testing.T) {
	p := Unpack(t, "format2-land")
	p.Run(`printf '.env\ncache/\n' >>.git/info/exclude; cd .worktrees
		git init --quiet coder/library
		echo key >coder@2/.env
		mkdir -p coder@3/.swarmforge/shelf/1a2b3c4d-1; echo >coder@3/.swarmforge/shelf/1a2b3c4d-1/data
		git init --quiet coder@4/vendor; cd coder@4/vendor
		echo '* filter=own' >.gitattributes; git add .; git commit --quiet --message Own; git -C .. add vendor
		git config filter.own.clean 'touch ~/obeyed; cat'; touch -t 200001010000 .gitattributes; cd ../..
		mkdir reviewer/cache; echo >reviewer/cache/built`)
	p.Run("swarmbox prepare", `coder stays.* library/`, `coder@2 stays.* \.env`, `coder@3 stays.*/data`,
		`coder@4 stays.* vendor`, "!reviewer stays")
	p.Run("test ! -e ~/obeyed") // an agent could write the settings of a submodule
	p.Run("ls .worktrees | xargs; cat .worktrees/coder@2/.env; find .worktrees -name '*.handoff'",
		`\Acoder coder@2 coder@3 coder@4\nkey\n\z`)
	p.finish()
}

func TestWorkersThatAreNoLongerWantedFinishTheirWork(t *testing.T) {
	p := Unpack(t, "format2-land")
	p.Run(`grep -v ^workers swarmforge/handoff.conf >~/conf; cp ~/conf swarmforge/handoff.conf
		git commit --quiet --all --message 'Have one worker for each role'`)
	p.finish()
}

// A worker was killed after its pass was queued, and before it had completed its batch.
func TestPassIsNotSentTwice(t *testing.T) {
	p := Unpack(t, "format2-land")
	const batch = "batch_20270104T181015Z_000001"
	p.With("batch="+batch, "mark=forwarded."+protocol.Digest(batch)[:8]).Run(`
		sed 's/coder task/coder batch/' swarmforge/swarmforge.conf >~/conf; cp ~/conf swarmforge/swarmforge.conf
		cd .worktrees/coder@4/.swarmforge/handoffs; work=$(ls inbox/completed)
		mkdir inbox/in_process/$batch; grep -v ^completed_at inbox/completed/$work >inbox/in_process/$batch/$work
		rm inbox/completed/$work; touch roles/coder@4/$mark.$(ls outbox | grep handoff)`)
	p.Run(`swarmbox prepare; SWARMFORGE_ROLE=coder SWARMFORGE_WORKER=4 done_with_current.sh --pass Again.
		ls .swarmforge/roles/coder/.swarmforge/handoffs/outbox/*.handoff | wc -l`, "COMPLETED_BATCH", `^ *1\n\z`)
}

// Two workers tried the same work, and each has a log and a receipt of it.
func TestLogsAndCostsOfSeveralWorkersAddUp(t *testing.T) {
	p := Unpack(t, "format2-land")
	p.Run(`id=20270104T181014Z_000004_from_operator
		for worker in coder coder@2; do
			echo "Tried by $worker." >.worktrees/$worker/.swarmforge/handoffs/logs/$id.log
			echo '{"log":"'$id.log'","input_tokens":21}' >.worktrees/$worker/.swarmforge/handoffs/logs/$id.json
		done
		swarmbox prepare; swarmbox tasks failed --json; cat .swarmforge/roles/coder/.swarmforge/handoffs/logs/$id.log`,
		`"input_tokens": ?42`, `Tried by coder\.\nTried by coder@2\.`)
}

// In the middle of a rebase, HEAD lacks the commit that the role was given.
func TestRebaseGoesOn(t *testing.T) {
	p := Unpack(t, "format2-land")
	p.Run(`cd .worktrees/reviewer@2; git reset --quiet --hard; git clean --quiet -fd; ! git rebase main`)
	p.Run(`swarmbox prepare; export SWARMFORGE_ROLE=reviewer SWARMFORGE_WORKER=2
		cd "$(ready_for_next.sh | sed -n 's/^FOLDER: //p')"; git status --porcelain
		echo both >other.txt; git add other.txt; GIT_EDITOR=true git rebase --continue; git log -2 --format=%s`,
		"^UU other.txt", `^Work on resolving\nMove the tip\n\z`)
}

// A task's clone has every file, also where its worktree had only some.
func TestSparseWorktree(t *testing.T) {
	p := Unpack(t, "format2-land")
	p.Run(`cd .worktrees/coder@2; git sparse-checkout set --cone --sparse-index inside
		mkdir inside outside; echo new | tee inside/announced inside/staged >outside/untracked
		git add inside/staged; git add --intent-to-add inside/announced`)
	p.Run(`swarmbox prepare; export SWARMFORGE_ROLE=coder SWARMFORGE_WORKER=2
		cd "$(ready_for_next.sh | sed -n 's/^FOLDER: //p')"; test -f swarmforge/handoff.conf; git status --porcelain`,
		`^AM inside/announced\nA  inside/staged\n\?\? outside/\n\z`)
}

func TestWhatAFailedTryCopiedDoesNotComeBack(t *testing.T) {
	p := Unpack(t, "format2-land")
	p.Run("mv .worktrees/reviewer/.git ~/link")
	p.Exits(1, "swarmbox prepare", "doctor --fix")
	p.Run(`mv ~/link .worktrees/reviewer/.git; swarmbox cancel waiting
		swarmbox prepare; ls .swarmforge/roles/coder/.swarmforge/handoffs/inbox/new | wc -l`, `^ *1\n\z`)
}
