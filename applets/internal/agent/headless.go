package agent

import (
	"context"
	"errors"
	"strings"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
)

// A Handler does a job. It returns the reason if the job failed, and an error
// only if it was not tried or was cut short, which leaves it in process.
type Handler func(Job) (failure string, err error)

// Work is an agent's whole loop, for programs that are not woken through tmux:
// it waits for work, has it done and completes it, until the context ends.
// finished hears how each job ended.
func (a *Agent) Work(ctx context.Context, do Handler, finished func(job Job, failure string)) error {
	r, err := a.Receiver("", nil)
	if err != nil {
		return err
	}
	q, err := queue.Create(a.Project, a.Role.Path)
	if err != nil {
		return err
	}
	defer q.Close()
	lock, err := q.LockWorker(a.Role.Name)
	if errors.Is(err, safedir.ErrHeld) {
		return cli.Failf("Another `swarmbox work` already runs for %s. Two would do each task twice.", a.Role.Name)
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	listener, err := q.Listen(a.Role.Name)
	if err != nil {
		return err
	}
	defer listener.Close()
	for ctx.Err() == nil {
		var job Job
		var failure string
		err := r.persist(ctx, func() (err error) {
			if err = r.await(ctx, listener, r.take(&job)); err == nil {
				failure, err = do(job)
			}
			return err
		})
		if err == nil {
			// Apart from the job, which must not be done again for want of this.
			err = r.persist(ctx, func() error {
				_, err := r.locked(r.settle(job, &failure))
				return err
			})
		}
		if err != nil {
			return err
		}
		finished(job, failure)
	}
	return ctx.Err()
}

// persist repeats a try until the file system can be reached. Nobody is there to
// start a headless agent again.
func (r *Receiver) persist(ctx context.Context, try func() error) error {
	for warned := false; ; warned = true {
		err := try()
		if !safedir.IsUnreachable(err) {
			return err
		}
		if !warned {
			r.Env.Warnf("%v; trying again every second.", err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second):
		}
	}
}

// take accepts or resumes work as ready does, for a program to read.
func (r *Receiver) take(job *Job) step {
	return func(in *queue.Inbox) (bool, error) {
		work, err := r.next(in)
		if work == nil || err != nil {
			return false, err
		}
		*job = r.describe(in.Queue, work)
		// Now, since a cancel may move the files once the inbox is unlocked.
		for i := range job.Facts {
			if job.Facts[i], err = job.Item(i); err != nil {
				return false, err
			}
		}
		return true, in.Shown(work)
	}
}

// settle completes a job, unless the program did so itself or it was cancelled.
// It leaves in failure the reason that is on record.
func (r *Receiver) settle(job Job, failure *string) step {
	return func(in *queue.Inbox) (bool, error) {
		work, err := in.Current(r.Role.Name)
		if err != nil {
			return false, err
		}
		if work == nil || work.Path != job.Work.Path {
			if work, err = in.Completed(r.Role.Name, job.Work.Name()); work != nil {
				*failure = work.Items[0].Get(protocol.FailedReason)
			}
			return false, err
		}
		if owed := r.owed(in.Queue, work); len(owed) > 0 && *failure == "" {
			*failure = "the command ended without the git_handoff owed to " + strings.Join(r.Settings.Chain.Next(r.Role.Name), ",")
		}
		err = r.finish(in, work, *failure)
		if refusal, refused := errors.AsType[*protocol.Refusal](err); refused {
			*failure = strings.Join(strings.Fields("the command ended too soon: "+refusal.Problem), " ")
			err = r.finish(in, work, *failure)
		}
		return true, err
	}
}
