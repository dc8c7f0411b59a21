//go:build machines

package machines

import (
	"testing"
	"time"
)

func TestPackOnTwoHosts(t *testing.T) {
	s := newSite(t)
	s.beta.skew(-time.Hour)
	s.alpha.Run("swarmbox init demo")
	s.alpha.Run(recipe(t, "alpha"), "started planner", "started reviewer", "!builder")
	s.beta.Run(recipe(t, "beta"), "started builder", "!started planner")
	for _, h := range []host{s.alpha, s.beta} {
		h.Until("swarmbox status", `^planner `, `^builder `, `^reviewer `, `handoffd-planner_reviewer .* on alpha`,
			`handoffd-builder .* on beta`)
		h.Run("swarmbox doctor")
	}
	s.alpha.Exits(1, "swarmbox up", "is served from beta")

	// Real commits go from alpha to beta and back, and each host wakes its own.
	s.alpha.Run("swarmbox send --task one --message hello; swarmbox wait one --timeout 2m; cat one.txt", `^planner\nbuilder\nreviewer$`)
	s.alpha.Run("cat .swarmforge/daemon/handoffd-builder.log", "woke builder", "!woke (planner|reviewer)",
		"!from_planner")
	s.beta.Run("cat .swarmforge/daemon/handoffd-planner_reviewer.log", "woke reviewer", "!woke builder",
		"!from_builder")

	// A question, its answer and a failed check cross too, and a task is sent from either host.
	s.beta.Exits(4, "swarmbox send --task two --message '(unclear) (sloppy)'; swarmbox wait two --timeout 2m")
	s.beta.Run("swarmbox answer two Yes.; swarmbox wait two --timeout 2m; cat two.txt", `^reviewer$`, "!TODO")

	// A mount that is gone is no deleted project: beta's swarm outlasts it.
	s.beta.home.Run(`umount --lazy "$project"`)
	s.alpha.Until("swarmbox status || true", "no handoffd serves builder")
	s.mount()
	s.beta.Until("swarmbox status", `handoffd-builder .* on beta`, `^builder +idle`)

	s.beta.Run("swarmbox down", "Stopped 1 daemon and 1 session")
	s.alpha.Exits(1, "swarmbox status", "no handoffd serves builder", `handoffd-planner_reviewer is running`)
}
