package proofs

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// The person's git may be refused, as by any other git. What it does do must last.
func TestLandingBesideAPersonWhoCommits(t *testing.T) {
	tasks := 8
	if full {
		tasks = 200
	}
	s := newLandSwarm(t)
	daemon := s.daemon(nil)
	person := newProcess(s.shell(`set +e; n=0
		while [ ! -e ../stop ]; do
			n=$((n+1)); echo $n >>mine
			git add mine && git commit -qm "mine $n" && echo "mine $n" >>../committed
			git status --short; sleep 0.0$((n%10))
			[ $((n%4)) = 0 ] && sleep 0.2
		done 2>/dev/null`))
	check(t, person.start())
	for n := range tasks {
		s.sh(fmt.Sprint("swarmbox send --message Work. --task t", n))
		s.pass(fmt.Sprint("echo >f", n))
		s.await(daemon, func() bool { return s.concluded(n + 1) })
	}
	s.write("../stop", "")
	s.finish("", person)
	s.stop(daemon)
	s.auditBranch()
	if lost := s.sh("git log --format=%s main >../log; grep -vxFf ../log ../committed || :"); lost != "" {
		t.Errorf("the person's commits are lost: %s", lost)
	}
	if n := len(strings.Fields(s.sh("git ls-tree --name-only main | grep ^f"))); n != tasks {
		t.Errorf("the branch has the files of %d tasks", n)
	}
	if view := s.sh("git status --short | grep -v mine || :; awk 'NR != $1' mine"); view != "" {
		t.Errorf("their checkout is disturbed: %s", view)
	}
	t.Logf("%d tasks, and %s commits of the person's", tasks, s.sh("wc -l <../committed"))
}

// `git switch` writes the index, reads the files, and only then writes HEAD. Here it takes
// the first step as the lander begins to read the files, and the last as that reads them again.
func TestLandingDuringASwitch(t *testing.T) {
	for from, to := range map[string]string{"main": "other", "other": "main"} {
		t.Run("to "+to, func(t *testing.T) {
			t.Parallel()
			tr := newLandTrial(t, "one task")
			tr.sh(`git commit -qam mine; rm untracked
				git switch -qc other; echo >other; git add other; git commit -qm other; git switch -q ` + from)
			tr.withGit(fmt.Sprintf(`case "$*" in *" status "*) echo >>$home/calls; (unset GIT_INDEX_FILE
				case $(($(wc -l <$home/calls))) in
				1) $git read-tree -m -u %s %[2]s ;;
				2) $git symbolic-ref HEAD refs/heads/%[2]s ;;
				esac) esac`, from, to))
			tr.run(nil)
			if view := tr.sh("git status --short; git branch --show-current"); view != to {
				t.Errorf("their checkout is disturbed: %s", view)
			}
			tr.sh("git cat-file -e main:new/link")
		})
	}
}

func TestACheckEndsWithItsLander(t *testing.T) {
	s := newLandSwarm(t)
	const hang = "sleep 1000 & echo $! >$HOME/pid; wait"
	s.write("swarmforge/handoff.conf", "chain coder\nland main\nconfine off\ncheck "+hang+"\n")
	s.sh("swarmbox prepare")
	daemon := s.daemon(nil)
	pid := 0
	s.await(daemon, func() bool {
		text, _ := os.ReadFile(s.home + "/pid") // until the check has begun
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid > 0
	})
	daemon.signal(syscall.SIGKILL)
	if !eventually(func() bool { return s.sh(fmt.Sprintf("ps -o stat= -p %d | grep -v Z || :", pid)) == "" }) {
		t.Fatal("the check runs on")
	}
}
