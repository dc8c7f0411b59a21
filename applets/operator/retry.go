package operator

import (
	"errors"
	"slices"

	"swarmbox/applets/internal/cli"
	"swarmbox/protocol"
	"swarmbox/protocol/desk"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/task"
)

// Retry is `swarmbox retry`.
func Retry(env *cli.Env) error {
	flags := env.Flags()
	all := flags.Bool("all", false, "")
	ref, err := flags.Optional()
	if err != nil {
		return err
	}
	if *all == (ref != "") {
		return cli.Usagef("give a task, an id or --all")
	}
	proj, err := env.Project("")
	if err != nil {
		return err
	}
	if *all {
		return retryAll(env, proj)
	}
	return retry(env, proj, ref)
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
