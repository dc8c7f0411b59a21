// Package branches is for the setting of that name, under which each task ends on a branch of its
// own. It says what a task is built on, and which branch it gets.
package branches

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"swarmbox/gitcli"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/task"
)

// A Place is where a task's commit goes.
type Place struct {
	Base   gitcli.Tip // what lies below it
	Branch string
	Was    string // the commit of that branch, or "" if it is new
}

// Find returns the place that a task has now. It fails with a *gitcli.ConflictError if its
// prerequisites do not go together, unless the person has let it go on without those.
func Find(p *project.Project, settings config.Settings, r *task.Record) (place Place, err error) {
	repo := gitcli.Repo{Dir: p.Root}.WithoutHooks().With("-c", "core.fsync=objects")
	tip, err := repo.Tip(settings.Land)
	if err != nil {
		return place, err
	}
	below, err := footing(p, r, map[string]bool{})
	if err != nil {
		return place, err
	}
	s := stack{p, repo, tip, slices.ContainsFunc(r.Steps, func(step task.Step) bool { return step.Parked == task.Gone })}
	for _, commit := range below {
		if err = s.add(commit); err != nil {
			break
		}
	}
	isMerged := err == nil && s.top == tip
	if end := followedBranch(r); end != nil && !isMerged && isStillOurs(repo, end) {
		own, err := repo.Tip(end.Branch)
		return Place{own, end.Branch, own.Commit}, err
	}
	if err != nil {
		return place, err
	}
	name, err := freeName(repo, settings, r)
	return Place{Base: s.top, Branch: name}, err
}

// followedBranch returns the end of the latest run that a follow-up continues and that got a branch, or nil.
func followedBranch(r *task.Record) *task.End {
	for r = r.Followed(); r != nil; r = r.Followed() {
		if r.End.Branch != "" {
			return r.End
		}
	}
	return nil
}

// isStillOurs reports whether nobody has a branch out, or has moved it here or on a remote.
func isStillOurs(repo gitcli.Repo, end *task.End) bool {
	if own, _ := repo.Tip(end.Branch); own.Commit != end.Commit || own.Checkout != "" {
		return false
	}
	ahead, err := repo.Run("", "for-each-ref", "--no-merged="+end.Commit, "refs/remotes/*/"+end.Branch)
	return ahead == "" && err == nil
}

// footing returns the commits of a run's prerequisites, and of the run that it follows up. For one
// that finished with no commit, it has what that was built on.
func footing(p *project.Project, r *task.Record, seen map[string]bool) (commits []string, err error) {
	var before []*task.Record
	for _, name := range r.After {
		record, err := task.RecordOf(p, name)
		if err != nil {
			return nil, err
		}
		if record != nil && !record.EndedAs(task.Finished) {
			record = record.Followed() // it has been followed up since
		}
		before = append(before, record)
	}
	for _, record := range append(before, r.Followed()) {
		if !record.EndedAs(task.Finished) || seen[record.Run] {
			continue
		}
		seen[record.Run] = true
		own := []string{record.End.Commit}
		if record.End.Commit == "" {
			if own, err = footing(p, record, seen); err != nil {
				return nil, err
			}
		}
		commits = append(commits, own...)
	}
	return commits, nil
}

// stem is the name of a task's first branch.
func stem(settings config.Settings, task string) string {
	if config.IsBranchName(task) && !strings.Contains(task, "/") {
		return settings.Branches + task
	}
	return settings.Branches + "task-" + strings.Join(strings.FieldsFunc(task, func(c rune) bool {
		return !unicode.IsLetter(c) && !unicode.IsDigit(c)
	}), "-")
}

// freeName also avoids the names of earlier runs, which a remote may still have.
func freeName(repo gitcli.Repo, settings config.Settings, r *task.Record) (string, error) {
	branches, err := repo.Branches()
	taken := map[string]bool{}
	for name := range branches {
		taken[strings.ToLower(name)] = true // as the file system may compare them
	}
	for _, run := range r.Earlier {
		taken[strings.ToLower(run.End.Branch)] = true
	}
	name := stem(settings, r.Name)
	for n := 2; taken[strings.ToLower(name)]; n++ {
		name = fmt.Sprintf("%s-%d", stem(settings, r.Name), n)
	}
	return name, err
}

// Landed returns the commit and the branch that a run has been given, or "" for both. After a
// crash, its record may not say so.
func Landed(repo gitcli.Repo, settings config.Settings, c task.Change) (commit, branch string, err error) {
	first := "refs/heads/" + stem(settings, c.Name)
	out, err := repo.Run("", "for-each-ref", "--format=%(refname:lstrip=2)", first, first+"-[0-9]*")
	for branch := range strings.FieldsSeq(out) {
		if commit, err := repo.FindLines(c.Base, "refs/heads/"+branch, c.Trailers()...); commit != "" || err != nil {
			return commit, branch, err
		}
	}
	return "", "", err
}
