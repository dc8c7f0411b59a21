package landing

import (
	"os"
	"strings"
	"testing"
	"time"

	"swarmbox/protocol/config"
	"swarmbox/protocol/task"
)

func TestTheCheckSeesExactlyTheTree(t *testing.T) {
	r := newRig(t, config.Settings{
		Setup: "echo >>setup.secret",
		Check: `test -z "$(git status --short)" && test -e env.secret && test "$(grep -c '' setup.secret)" = 1 &&
			test ! -e litter && git init -q litter && echo >>a && rm b &&
			rm -r .git && echo gitdir: /nowhere >.git`,
	})
	r.sh("put .worktreeinclude env.secret; echo key >env.secret; git sparse-checkout set --no-cone '/*' '!/b'")
	for _, name := range []string{"cave", "bats"} {
		r.task(name, "put "+name+" 1")
		r.ends(name, task.Landed)
	}
}

func TestSubmodulesFollow(t *testing.T) {
	r := newRig(t, config.Settings{Check: "cmp sub/v want"})
	r.sh(`git init -q .git/lib; (cd .git/lib; git config user.name t; git config user.email t@t; put v 1; put v 2)
		git -c protocol.file.allow=always submodule -q add "$PWD/.git/lib" sub; git -C sub checkout -q HEAD^
		git add sub; put want 1`)
	r.task("cave", "git update-index --cacheinfo 160000,$(git -C ../../.git/lib rev-parse HEAD),sub; put want 2")
	r.ends("cave", task.Landed)
	r.want("cat sub/v; git status --short", "2")
}

func TestAFloodCostsABoundedLog(t *testing.T) {
	r := newRig(t, config.Settings{Check: `[ ! -e c ] || { echo first; yes flood | head -n 5000000
		printf '\033[31mlast\033[0m\r\n'; exit 3; }`})
	r.task("cave", "put c 1")
	check := r.ends("cave", task.FailsCheck).Check
	log, err := os.ReadFile(check.Log)
	if err != nil || len(log) > logStart+logEnd+100 || !strings.Contains(string(log[:200]), "\nfirst\n") ||
		!strings.Contains(string(log), "bytes are left out") || !strings.Contains(string(log), "last") {
		t.Fatalf("%v; %d bytes", err, len(log))
	}
	if len(check.Tail) > tailBytes || !strings.HasPrefix(check.Tail, "flood\n") ||
		!strings.HasSuffix(check.Tail, "\nlast") {
		t.Fatalf("%q", check.Tail)
	}
}

func TestACheckHasNoInputAndLeavesNoChildren(t *testing.T) {
	r := newRig(t, config.Settings{Check: `cat; sleep 1000 & echo $! >$ROOT/.git/child`})
	r.task("cave", "put c 1")
	r.ends("cave", task.Landed)
	r.want("ps -o stat= -p $(cat .git/child) | grep -v Z || :", "")
}

func TestACheckThatHangsIsEndedWithWhatLeftItsGroup(t *testing.T) {
	r := newRig(t, config.Settings{Check: `[ ! -e c ] || { perl -e 'setpgrp; sleep 1000' &
		echo $! >$ROOT/.git/child; wait; }`})
	r.task("first", "put d 1")
	r.ends("first", task.Landed)
	r.checker.CheckTimeout = 2 * time.Second
	r.task("cave", "put c 1")
	if check := r.ends("cave", task.FailsCheck).Check; !strings.Contains(check.Failure, "timeout") {
		t.Fatal(check.Failure)
	}
	r.want("ps -o stat= -p $(cat .git/child) | grep -v Z || :", "")
}

func TestATaskThatBreaksSetupHarmsNoOther(t *testing.T) {
	r := newRig(t, config.Settings{Setup: "cp b modules", Check: "test -e modules"})
	r.task("spoiler", "git rm -q b; git commit -qm spoil")
	r.task("cave", "put c 1")
	if check := r.ends("spoiler", task.FailsCheck).Check; check.Command != "cp b modules" {
		t.Fatalf("%+v", check)
	}
	r.ends("cave", task.Landed)
}
