package night

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// audit holds the morning against the promises.
func (n *night) audit() {
	if !eventually(func() bool { return len(n.processes()) == 0 }) {
		n.t.Errorf("these still run: %v", n.processes())
	}
	board := n.board()
	if open := n.undeserved(board); len(open) > 0 || len(board) != len(n.jobs) {
		n.t.Errorf("there are %d tasks of %d\n%s", len(board), len(n.jobs), strings.Join(open, "\n"))
	}
	for _, s := range board {
		n.counts[s.State]++
		n.counts["returns"] += s.Returns
	}
	n.auditReturns(board)
	n.auditReflog()
	n.auditCommits(board)
	n.auditFiles()
	n.auditCheckout()
	n.must("git", "fsck", "--connectivity-only")
}

// auditReturns wants a stale task to have come back once, and a flake to have cost no agent a run.
func (n *night) auditReturns(board map[string]standing) {
	for _, j := range n.jobs {
		want, isKnown := map[string]int{"goes-stale": 1, "flakes": 0}[j.name]
		if got := board[j.task].Returns; isKnown && got != want {
			n.t.Errorf("%s came back %d times, want %d", j.task, got, want)
		}
		if j.name == "flakes" && !n.hasMark(j.task+".flaky") {
			n.t.Errorf("the check never failed for %s", j.task)
		}
	}
}

// auditFolders wants the daemon to delete the folder of each task that is over.
func (n *night) auditFolders() {
	var left []string
	if !eventually(func() bool {
		left = nil
		for _, j := range n.jobs {
			if j.deserves == "finished" || j.deserves == "cancelled" {
				found, _ := filepath.Glob(n.home + "/.local/state/swarmbox/projects/*/folders/" + j.task + "-*")
				left = append(left, found...)
			}
		}
		return left == nil
	}) {
		n.t.Errorf("these folders stay: %v", left)
	}
	all, _ := filepath.Glob(n.home + "/.local/state/swarmbox/projects/*/folders/[0-9]*")
	if n.counts["folders left"] = len(all); len(all) == 0 {
		n.t.Error("no folder is left, though some failed tasks have uncommitted work")
	}
}

// auditReflog runs the check, as it was at the start, in a fresh clone of each value that the branch has had.
func (n *night) auditReflog() {
	const judge = `rm -rf ../judged; git clone -q --template= --shared --no-checkout . ../judged; cd ../judged
		git checkout -q --detach $1; sh ../judge.sh`
	values := strings.Fields(n.must("git", "reflog", "--format=%H", "main"))
	history := n.must("git", "rev-list", "main")
	for _, commit := range values {
		if out, err := n.try("sh", "-ec", judge, "sh", commit); err != nil {
			n.t.Fatalf("the branch was at %s, which is red: %v\n%s", commit, err, out)
		}
		if !strings.Contains(history, commit) {
			n.t.Errorf("the branch was at %s, and has lost that", commit)
		}
	}
	n.counts["values of the branch"] = len(values)
}

// auditCommits wants one commit for each finished task, after that of its prerequisite.
func (n *night) auditCommits(board map[string]standing) {
	var got, want []string
	place := map[string]int{}
	log := n.must("git", "log", "--reverse", "--format=%H %(trailers:key=Task,valueonly,separator=%x2C)", "main")
	for i, line := range strings.Split(log, "\n") {
		if _, task, _ := strings.Cut(line, " "); task != "" {
			got = append(got, line)
			place[task] = i
		}
	}
	for _, j := range n.jobs {
		if j.files() == nil {
			continue
		}
		want = append(want, board[j.task].Commit+" "+j.task)
		if j.after != nil && place[j.after.task] > place[j.task] {
			n.t.Errorf("%s landed before %s", j.task, j.after.task)
		}
	}
	n.same("the tasks' commits", got, want)
}

func (n *night) auditFiles() {
	work := []string{".keep"}
	var listed, renovated, contested, own []string
	for _, j := range n.jobs {
		work = append(work, j.files()...)
		switch j.name {
		case "conflicts":
			listed = append(listed, j.task)
		case "undoes":
			contested = append(contested, "main:contested/"+j.task, "main:contested/"+j.task+".more")
		case "renovates":
			renovated = append(renovated, "ci/"+j.task)
		}
	}
	for i := range n.person.commits {
		own = append(own, fmt.Sprint(i))
	}
	words := func(args ...string) []string { return strings.Fields(n.must("git", args...)) }
	start := words("rev-list", "--max-parents=0", "main")[0]
	n.same("work/", words("ls-tree", "--name-only", "main:work"), work)
	n.same("the lines in lists/", words("grep", "-h", ".", "main", "--", "lists"), listed)
	n.same("the changes to the check", words("diff", "--name-only", start, "main", "--", "ci", "verify.sh"), renovated)
	n.same("the person's side of contested/", words("grep", "-l", "theirs", "main", "--", "contested"), contested)
	n.same("the person's commits", words("ls-tree", "--name-only", "main:person"), own)
}

func (n *night) auditCheckout() {
	status := strings.Split(strings.TrimRight(n.must("git", "status", "--porcelain"), "\n"), "\n")
	n.same("the checkout's status", status, []string{"M  staged", " M unstaged", "?? untracked"})
	for _, file := range []string{"unstaged", "staged", "untracked"} {
		if text := n.read(filepath.Join(n.root, file)); text != n.person.text {
			n.t.Errorf("the person's file %s holds %q", file, text)
		}
	}
}

// same compares two lists in any order, and counts repeats.
func (n *night) same(what string, got, want []string) {
	for _, item := range want {
		if at := slices.Index(got, item); at >= 0 {
			got = slices.Delete(got, at, at+1)
		} else {
			n.t.Errorf("missing from %s: %s", what, item)
		}
	}
	if len(got) > 0 {
		n.t.Errorf("too many in %s: %q", what, got)
	}
}
