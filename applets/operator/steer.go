package operator

import (
	"fmt"
	"slices"

	"swarmbox/applets/internal/cli"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
)

// Retry is `swarmbox retry`.
func Retry(env *cli.Env) error {
	return steer(env, "RETRIED", false, func(in *queue.Inbox, ref string) ([]queue.Change, error) { return in.Retry(ref) })
}

// Cancel is `swarmbox cancel`.
func Cancel(env *cli.Env) error {
	return steer(env, "CANCELLED", true, func(in *queue.Inbox, ref string) ([]queue.Change, error) { return in.Cancel(ref, env.Now()) })
}

// steer applies a change to every copy of a handoff. pending says whether it is
// for waiting and current work too, and not only for what has failed.
func steer(env *cli.Env, verb string, pending bool, change func(*queue.Inbox, string) ([]queue.Change, error)) error {
	operands, err := env.Flags().Operands(1, 1)
	if err != nil {
		return err
	}
	project, err := env.Project("")
	if err != nil {
		return err
	}
	ref, changed := operands[0], 0
	report := func(changes []queue.Change, err error) error {
		for _, c := range changes {
			env.Sayf("%s: %s", verb, c.Path)
		}
		changed += len(changes)
		return err
	}
	// The original first, so that no more copies are made of it.
	err = project.InEach(func(q *queue.Queue) error {
		if service := project.Service(q); !pending || service.Alive && service.Blocked == "" {
			return nil
		}
		return report(q.Withdraw(ref))
	})
	if err != nil {
		return err
	}
	err = project.InEach(func(q *queue.Queue) error {
		// A queue that the handoff is not in is neither locked nor refused.
		failed, gaveUp, err := q.Troubles(ref)
		var open []*queue.Item
		if pending && err == nil {
			open, err = q.Pending(ref)
		}
		if err != nil || len(failed)+len(gaveUp)+len(open) == 0 {
			return err
		}
		return locked(project, q, func(in *queue.Inbox) error { return report(change(in, ref)) })
	})
	if err != nil || changed > 0 {
		return err
	}
	return untouched(project, ref, pending)
}

// locked runs a repair under the helpers' own lock, where that lock means something.
func locked(project *queue.Project, q *queue.Queue, repair func(*queue.Inbox) error) error {
	if service := project.Service(q); service.Remote {
		return fmt.Errorf("the queue of %s is served from %s, and locks may not cross machines; run this there", q.Worktree(), service.Host)
	}
	in, err := q.LockInbox()
	if err != nil {
		return err
	}
	defer in.Unlock()
	return repair(in)
}

func untouched(project *queue.Project, ref string, cancelling bool) error {
	hops, _, err := project.Hops(queue.Query{Ref: ref})
	switch {
	case err != nil:
		return err
	case len(hops) == 0:
		return cli.Failf("No handoff has the id %s.\n`swarmbox status` and `swarmbox trace` show ids.", protocol.Quote(ref))
	case !slices.ContainsFunc(hops, func(hop queue.Hop) bool { return hop.Is(ref) }):
		return cli.Failf("%s is a task. Give the id of one of its handoffs; the latest is %s.", protocol.Quote(ref), hops[len(hops)-1].Get(protocol.ID))
	case hops[0].Stage == queue.Queued && cancelling:
		return cli.Failf("%s is being delivered.\nTry again in a moment.", protocol.Quote(ref))
	}
	return cli.Failf("Nothing was changed: %s is %s.", protocol.Quote(ref), hops[0].Stage)
}
