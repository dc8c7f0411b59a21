package containers

import (
	"testing"

	"swarmbox/applets/e2e/shell"
)

// newLandingProject has a person whose identity is only in their home, as it is for most.
func newLandingProject(t *testing.T, pack string) shell.Shell {
	person := newPerson(t)
	person.Enter = append(person.Enter, "env", "-u", "GIT_AUTHOR_NAME", "-u", "GIT_AUTHOR_EMAIL",
		"-u", "GIT_COMMITTER_NAME", "-u", "GIT_COMMITTER_EMAIL")
	person.Run(`git config --global user.name 'A Person'; git config --global user.email a@example.invalid
		git init -q; echo old >old; git add old; git commit -qm first; swarmbox init ` + pack + `
		grep -q '^confine off' swarmforge/handoff.conf || echo 'confine off' >>swarmforge/handoff.conf`)
	return person
}

func TestWholeSwarmInOneContainer(t *testing.T) {
	person := newLandingProject(t, "demo")
	person.Run(`mkdir ~/state todo; echo 'Add a login (sloppy).' >todo/login.md; echo '(unclear)' >todo/export.md`)
	whole := "state=~/state\n" + recipe(t, "whole")
	person.Exits(4, whole, "export", "^Stopped")
	person.Run("cat login.txt; git log -1 --format=%an", "^planner$", "^A Person$", "!TODO")
	person.Run("ls -d ~/state/.local/state/swarmbox/projects/*/folders/export-*/project")

	// The question is answered from outside, and the next container goes on with its task.
	person.Run("swarmbox answer export CSV.; rm todo/*; echo 'Add a search.' >todo/search.md")
	person.Run(whole)
	person.Run("git show main:export.txt main:search.txt", `\A(planner\nbuilder\nreviewer\n){2}\z`)
}

func TestContainerForEachPieceOfWork(t *testing.T) {
	person := newLandingProject(t, "two-pack --agent cat --check 'test -e login'")
	person.Write("../bin/contain-work", recipe(t, "work"))
	person.Write("../.local/bin/agent", `#!/bin/sh -e
		grep -x '  Add a login.'
		test ! -e "$project"
		ls "$SWARMBOX_FOLDER/../.." | wc -l | grep -x 1
		if touch "$SWARMBOX_HISTORY/objects/mine"; then exit 1; fi
		git show main:old
		echo "$SWARMFORGE_ROLE" >>login; git add login; git commit -qm 'Add a login'
		done_with_current.sh --pass Done.`)
	person.Run(`cp "$(command -v swarmbox)" ~/.local/bin; ~/.local/bin/swarmbox install ~/.local/bin
		echo 'Add a login.' >task.md; touch login; git add login; git commit -qm second`)
	runHeadlessRecipe(person.With("project="+person.Dir), "contain-work agent")
	person.Run("cat login; git log -1 --format='%s by %an'", `\Acoder\ncleaner\nAdd a login by A Person\n\z`)
}
