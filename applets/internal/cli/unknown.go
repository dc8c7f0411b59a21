package cli

import (
	"slices"

	"swarmbox/protocol"
	"swarmbox/protocol/history"
	"swarmbox/protocol/project"
)

// UnknownTask says that no handoff has a task or an id, and suggests one that does.
func UnknownTask(proj *project.Project, ref string) string {
	return "No handoff has the task or id " + protocol.Quote(ref) + "." + NearestTask(proj, ref)
}

// NearestTask returns a sentence that names the recent task most like ref, after a space, or
// "".
func NearestTask(proj *project.Project, ref string) string {
	hops, _, _ := history.Hops(proj, history.Query{Recent: 20})
	var tasks []string
	for _, hop := range hops {
		tasks = append(tasks, hop.Tasks()...)
	}
	if slices.Contains(tasks, ref) {
		return " That name went down no `chain`; `swarmbox trace` shows its handoffs."
	}
	if len(tasks) == 0 {
		return ""
	}
	return " The nearest recent task is " + protocol.QuoteNearest(ref, tasks) + "."
}
