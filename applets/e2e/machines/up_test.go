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
	s.alpha.Run("swarmbox send --task one --message hello; swarmbox wait one --timeout 2m; cat builder.txt reviewer.txt", `^one\none$`)
	s.alpha.Run("cat .swarmforge/daemon/handoffd-builder.log", "woke builder", "!woke (planner|reviewer)",
		"!from_planner")
	s.beta.Run("cat .swarmforge/daemon/handoffd-planner_reviewer.log", "woke reviewer", "!woke builder",
		"!from_builder")

	// A mount that is gone is no deleted project: beta's swarm outlasts it.
	s.beta.home.Run(`umount --lazy "$project"`)
	s.alpha.Until("swarmbox status || true", "no handoffd serves builder")
	s.mount()
	s.beta.Until("swarmbox status", `handoffd-builder .* on beta`, `^builder +idle`)

	s.beta.Run("swarmbox down", "Stopped 1 daemon and 1 session")
	s.alpha.Exits(1, "swarmbox status", "no handoffd serves builder", `handoffd-planner_reviewer is running`)
}
