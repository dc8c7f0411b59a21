package health

import (
	"slices"

	"swarmbox/protocol/task"
)

// checkLanding adds the lander's stalls, one for each cause.
func (o *Snapshot) checkLanding() {
	for _, stall := range task.Stalls(o.proj) {
		at := slices.IndexFunc(o.Stalls, func(f Finding) bool { return f.Cause == stall.Cause })
		if at < 0 {
			at = len(o.Stalls)
			o.add(Finding{Kind: CannotLand, Since: stall.Since, Cause: stall.Cause, Remedy: stall.Remedy})
		}
		o.Stalls[at].Tasks = append(o.Stalls[at].Tasks, stall.Tasks...)
	}
}
