//go:build machines

package machines

import (
	"testing"
	"time"
)

// upOnTwoHosts starts a pack by the manual's recipes.
func upOnTwoHosts(t *testing.T, pack string) site {
	s := newSite(t)
	s.beta.skew(-time.Hour)
	s.alpha.Run("swarmbox init " + pack)
	s.alpha.Run(recipe(t, "alpha"), "started planner", "started reviewer", "!builder")
	s.beta.Run(recipe(t, "beta"), "started builder", "!started planner")
	for _, h := range []host{s.alpha, s.beta} {
		h.Until("swarmbox status", `^planner `, `^builder `, `^reviewer `, `handoffd-planner_reviewer .* on alpha`,
			`handoffd-builder .* on beta`)
		h.Run("swarmbox doctor")
	}
	s.alpha.Exits(1, "swarmbox up", "is served from beta")
	return s
}

func TestLandingOnTwoHosts(t *testing.T) {
	s := upOnTwoHosts(t, "demo")
	const store = "~/.local/state/swarmbox/projects/*"

	// A task is sent from either host. A question and its answer cross too.
	s.alpha.Run("swarmbox send --task one --message hello; swarmbox wait one --timeout 2m; git show main:one.txt",
		`^planner\nbuilder\nreviewer$`)
	s.beta.Exits(4, "swarmbox send --task two --message '(unclear) (sloppy)'; swarmbox wait two --timeout 2m")
	s.beta.Run("swarmbox answer two Yes.; swarmbox wait two --timeout 2m; git show main:two.txt", `^reviewer$`, "!TODO")

	// Each host has made clones on its own disk, and deletes those of finished tasks.
	s.alpha.Exits(3, "swarmbox send --task three --message '(hopeless)'; swarmbox wait three --timeout 2m")
	s.alpha.Until("ls "+store+"/folders", `\Athree-\w+\n\z`)
	s.beta.Until("ls "+store+"/folders", `\Athree-\w+\n\z`)
	s.alpha.Run("cat "+store+"/folders/*/project/three.txt", `\Aplanner\n\z`)
	s.beta.Run("cat "+store+"/folders/*/project/three.txt", `\Aplanner\nbuilder\n\z`)
	s.beta.Run("swarmbox cancel three")
	s.alpha.Until("ls "+store+"/folders", `\A\z`)
	s.beta.Until("ls "+store+"/folders", `\A\z`)
	s.alpha.Run("test ! -e .worktrees; git fsck --no-dangling")

	// Beta's worker outlasts a cut link.
	s.outage(func() { s.alpha.Until("swarmbox status || true", "no handoffd serves builder") })
	s.alpha.Until("swarmbox status", `handoffd-builder .* on beta`)
	s.alpha.Run("swarmbox send --task four --message hello; swarmbox wait four --timeout 2m")

	s.beta.Run("swarmbox down", "Stopped 1 daemon and 1 ")
	s.alpha.Exits(1, "swarmbox status", "no handoffd serves builder", `handoffd-planner_reviewer is running`)
}

func TestPanesOnTwoHosts(t *testing.T) {
	s := upOnTwoHosts(t, "demo --shared")

	// Real commits go from alpha to beta and back, and each host wakes its own.
	s.alpha.Run("swarmbox send --task one --message hello; swarmbox wait one --timeout 2m; cat one.txt",
		`^planner\nbuilder\nreviewer$`)
	s.alpha.Run("cat .swarmforge/daemon/handoffd-builder.log", "woke builder", "!woke (planner|reviewer)",
		"!from_planner")
	s.beta.Run("cat .swarmforge/daemon/handoffd-planner_reviewer.log", "woke reviewer", "!woke builder",
		"!from_builder")

	// A question, its answer and a failed check cross too, and a task is sent from either host.
	s.beta.Exits(4, "swarmbox send --task two --message '(unclear)'; swarmbox wait two --timeout 2m")
	s.beta.Run("swarmbox answer two Yes.; swarmbox wait two --timeout 2m; cat two.txt", `^reviewer$`)

	// A mount that is gone is no deleted project: beta's swarm outlasts it.
	s.beta.home.Run(`umount --lazy "$project"`)
	s.alpha.Until("swarmbox status || true", "no handoffd serves builder")
	s.mount()
	s.beta.Until("swarmbox status", `handoffd-builder .* on beta`, `^builder +idle`)

	s.beta.Run("swarmbox down", "Stopped 1 daemon and 1 session")
	s.alpha.Exits(1, "swarmbox status", "no handoffd serves builder", `handoffd-planner_reviewer is running`)
}
