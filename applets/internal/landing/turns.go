package landing

import (
	"slices"

	"swarmbox/gitcli"
	"swarmbox/protocol/task"
)

// A task that has gone back for a conflict has the turn on all of its files. Other tasks that change
// one of those wait until it has landed. Otherwise one of them would land meanwhile, and it would
// conflict again: twenty tasks on one file took 146 runs that way, and take 39 with turns.

// takeTurns notes the files of the tasks that are mending a conflict.
func (r *round) takeTurns(tip gitcli.Tip) {
	if r.Mending == nil || !r.mayBeMending {
		return
	}
	mending := r.Mending()
	r.mayBeMending = len(mending) > 0
	for _, change := range mending {
		r.giveTurn(change, tip)
	}
}

func (r *round) giveTurn(change task.Change, tip gitcli.Tip) {
	r.mayBeMending = true
	for _, file := range r.filesOf(change, tip) {
		r.turns[file] = append(r.turns[file], change.Name)
	}
}

// mustWait reports whether another task has the turn on one of a task's files.
func (r *round) mustWait(change task.Change, tip gitcli.Tip) bool {
	if len(r.turns) == 0 {
		return false
	}
	hasTurn, isTaken := false, false
	for _, file := range r.filesOf(change, tip) {
		hasTurn = hasTurn || slices.Contains(r.turns[file], change.Name)
		isTaken = isTaken || r.turns[file] != nil
	}
	r.waitsForTurn = r.waitsForTurn || isTaken && !hasTurn
	return isTaken && !hasTurn
}

// filesOf remembers its answers, since the tasks that wait are looked at again and again.
func (r *round) filesOf(change task.Change, tip gitcli.Tip) []string {
	if _, known := r.files[change.Head]; !known {
		if own, err := r.repo.Change(change.Base, change.Head, tip.Commit); err == nil {
			r.files[change.Head], _ = r.repo.Touched(own.Base, own.Head) // applying it reports a failure
		}
	}
	return r.files[change.Head]
}
