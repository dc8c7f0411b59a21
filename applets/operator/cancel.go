package operator

import (
	"errors"
	"slices"

	"swarmbox/applets/internal/cli"
	"swarmbox/protocol"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/desk"
	"swarmbox/protocol/history"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
)

// Cancel is `swarmbox cancel`.
func Cancel(env *cli.Env) error {
	operands, err := env.Flags().Operands(1, 1)
	if err != nil {
		return err
	}
	proj, err := env.Project("")
	if err != nil {
		return err
	}
	ref := operands[0]
	err = atDesk(env, proj, func(d *desk.Desk) error { return d.Cancel(ref) })
	if errors.Is(err, desk.ErrUnknown) {
		cancel := func(in *queue.Inbox, ref string) ([]string, error) { return in.Cancel(ref, env.Now()) }
		return changeAll(env, proj, ref, "CANCELLED", true, cancel)
	}
	if err == nil {
		env.Sayf("CANCELLED: %s", ref)
	}
	return err
}

// changeAll applies a change to every copy of a handoff. pending says whether it is
// for waiting and current work too, and not only for what has failed.
func changeAll(env *cli.Env, proj *project.Project, ref, verb string, pending bool,
	change func(*queue.Inbox, string) ([]string, error)) error {
	changed := 0
	report := func(paths []string, err error) error {
		for _, path := range paths {
			env.Sayf("%s: %s", verb, path)
		}
		changed += len(paths)
		return err
	}
	// The original first, so that no more copies are made of it.
	var withdrawn []*queue.Item
	err := queue.Each(proj, func(q *queue.Queue) error {
		if service := delivery.ServiceOf(proj, q.Worktree); !pending || service.Alive && service.Blocked == "" {
			return nil
		}
		items, err := q.Withdraw(ref)
		withdrawn = append(withdrawn, items...)
		for _, item := range items {
			err = report([]string{item.Path}, err)
		}
		return err
	})
	if err != nil {
		return err
	}
	err = queue.Each(proj, func(q *queue.Queue) error {
		for _, item := range withdrawn {
			q.Unstage(item.Get(protocol.ID))
		}
		// A queue that the handoff is not in is neither locked nor refused.
		m, err := q.Match(ref)
		if err != nil || len(m.Rejected)+len(m.GivenUp) == 0 && (!pending || len(m.Open) == 0) {
			return err
		}
		return delivery.ChangeInbox(proj, q.Worktree, func(in *queue.Inbox) error { return report(change(in, ref)) })
	})
	if err != nil || changed > 0 {
		return err
	}
	return untouched(proj, ref, pending)
}

func untouched(proj *project.Project, ref string, cancelling bool) error {
	hops, _, err := history.Hops(proj, history.Query{Ref: ref})
	switch {
	case err != nil:
		return err
	case len(hops) == 0:
		return cli.Failf("%s\n`swarmbox tasks` shows the tasks, and `swarmbox trace` the ids.",
			cli.UnknownTask(proj, ref))
	case !slices.ContainsFunc(hops, func(hop history.Hop) bool { return hop.Is(ref) }):
		return cli.Failf("%s went down no chain. Give the id of one of its handoffs; the latest is %s.",
			protocol.Quote(ref), hops[len(hops)-1].Get(protocol.ID))
	case hops[0].Stage == history.Queued && cancelling:
		return cli.Failf("%s is being delivered.\nTry again in a moment.", protocol.Quote(ref))
	}
	return cli.Failf("Nothing was changed: %s is %s.", protocol.Quote(ref), hops[0].Stage)
}
