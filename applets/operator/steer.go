package operator

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"swarmbox/applets/internal/agent"
	"swarmbox/applets/internal/cli"
	"swarmbox/protocol"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/desk"
	"swarmbox/protocol/history"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/task"
)

// atDesk makes a change to a task. From one worktree alone, no task can be seen.
func atDesk(env *cli.Env, proj *project.Project, change func(*desk.Desk) error) error {
	if proj.Root == "" {
		return desk.ErrUnknown
	}
	d, err := desk.Open(proj, desk.Person, env.Now)
	if err != nil {
		return err
	}
	defer d.Close()
	return change(d)
}

// forEach changes each task that is named. One that is refused does not stop the others.
func forEach(env *cli.Env, names []string, change func(name string) error) (err error) {
	for _, name := range names {
		if failure := change(name); failure != nil {
			if err != nil {
				env.Notef("%v", err)
			}
			err = failure
		}
	}
	return err
}

// Approve is `swarmbox approve`.
func Approve(env *cli.Env) error {
	names, err := env.Flags().Operands(1, math.MaxInt)
	if err != nil {
		return err
	}
	return forEach(env, names, func(name string) error {
		return release(env, name, "APPROVED", func(d *desk.Desk) error { return d.Approve(name) })
	})
}

// Answer is `swarmbox answer`.
func Answer(env *cli.Env) error {
	flags := env.Flags()
	file := flags.String("file", "", "")
	operands, err := flags.Operands(1, 2)
	if err != nil {
		return err
	}
	if flags.Given("file") == (len(operands) == 2) {
		return cli.Usagef("give the answer, in quotes, or --file")
	}
	text := operands[len(operands)-1]
	if flags.Given("file") {
		if text, err = readText(env, *file); err != nil {
			return err
		}
	}
	if text, err = protocol.CleanNote(text); err != nil {
		return fmt.Errorf("the answer %w", err)
	}
	return release(env, operands[0], "ANSWERED", func(d *desk.Desk) error { return d.Answer(operands[0], text) })
}

func release(env *cli.Env, name, verb string, change func(*desk.Desk) error) error {
	proj, err := env.WholeProject("")
	if err != nil {
		return err
	}
	err = atDesk(env, proj, change)
	if errors.Is(err, desk.ErrUnknown) {
		return cli.Failf("%s", cli.UnknownTask(proj, name))
	}
	if err != nil {
		return err
	}
	env.Sayf("%s: %s", verb, name)
	if !delivery.ServiceOf(proj, proj.Root).Alive {
		agent.WarnUnserved(env)
	}
	return nil
}

// Retry is `swarmbox retry`.
func Retry(env *cli.Env) error {
	flags := env.Flags()
	all := flags.Bool("all", false, "")
	refs, err := flags.Operands(0, math.MaxInt)
	if err != nil {
		return err
	}
	if *all == (len(refs) > 0) {
		return cli.Usagef("give a task, an id or --all")
	}
	proj, err := env.Project("")
	if err != nil {
		return err
	}
	if *all {
		return retryAll(env, proj)
	}
	return forEach(env, refs, func(ref string) error { return retry(env, proj, ref) })
}

func retry(env *cli.Env, proj *project.Project, ref string) error {
	err := atDesk(env, proj, func(d *desk.Desk) error { return d.Retry(ref) })
	if errors.Is(err, desk.ErrUnknown) {
		return changeAll(env, proj, ref, "RETRIED", false, (*queue.Inbox).Retry)
	}
	if err == nil {
		env.Sayf("RETRIED: %s", ref)
	}
	return err
}

// retryAll retries the failed tasks, and then the failed mail that is of no task.
func retryAll(env *cli.Env, proj *project.Project) error {
	board, err := task.Read(proj, 0)
	if err != nil {
		return err
	}
	var refs []string
	recorded := map[string]bool{}
	for _, s := range board.Tasks {
		recorded[s.Name] = true
		if s.State == task.Failed {
			refs = append(refs, s.Name)
		}
	}
	err = queue.Each(proj, func(q *queue.Queue) error {
		state, err := q.Inspect()
		for _, item := range state.Failures() {
			if id := item.Get(protocol.ID); !recorded[item.Get(protocol.Task)] && !slices.Contains(refs, id) {
				refs = append(refs, id)
			}
		}
		return err
	})
	stalled, errLanding := task.RetryLanding(proj)
	err = errors.Join(err, errLanding)
	if stalled {
		env.Sayf("RETRIED: landing")
	}
	if len(refs) == 0 && !stalled && err == nil {
		env.Sayf("Nothing has failed.")
	}
	for _, ref := range refs {
		// Retrying one task of a batch's handoff has retried the others.
		if s, _ := task.Find(proj, ref); !recorded[ref] || s == nil || s.State == task.Failed {
			err = errors.Join(err, retry(env, proj, ref))
		}
	}
	return err
}

// Cancel is `swarmbox cancel`.
func Cancel(env *cli.Env) error {
	refs, err := env.Flags().Operands(1, math.MaxInt)
	if err != nil {
		return err
	}
	proj, err := env.Project("")
	if err != nil {
		return err
	}
	return forEach(env, refs, func(ref string) error { return cancel(env, proj, ref) })
}

func cancel(env *cli.Env, proj *project.Project, ref string) error {
	err := atDesk(env, proj, func(d *desk.Desk) error { return d.Cancel(ref) })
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
