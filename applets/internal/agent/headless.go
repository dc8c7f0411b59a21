package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/rolestate"
	"swarmbox/protocol/safedir"
)

// A Runner does the jobs of a role that has no pane.
type Runner interface {
	// Begin is called once this is the role's only worker, before it touches any work.
	Begin(resuming bool)
	// Run returns an error only if the job was cut short, which leaves it in process.
	Run(context.Context, Job) (Result, error)
	// Ended hears what became of a job, and why if it was not completed.
	Ended(job Job, verdict Verdict, cause string)
}

// A worker is one call of Work.
type worker struct {
	*Receiver
	runner   Runner
	listener *queue.Listener
	first    config.Role // of the role's workers; its queue holds their setbacks
	started  time.Time
}

// Work is an agent's whole loop, for programs that are not woken through tmux:
// it waits for work, has it done and completes it, until the context ends.
func (a *Agent) Work(ctx context.Context, runner Runner) (err error) {
	w := &worker{runner: runner, started: a.Env.Now()}
	if w.Receiver, err = a.Receiver("", nil); err != nil {
		return err
	}
	workers := a.Project.Roles.WorkersOf(protocol.RoleOf(a.Role.Name))
	w.first = workers[slices.IndexFunc(workers, func(r config.Role) bool { return r.Path != "" })]
	q, err := queue.Create(a.Project, a.Role.Path)
	if err != nil {
		return err
	}
	defer q.Close()
	resuming := rolestate.Of(q, a.Role.Name).HadWorker()
	lock, err := rolestate.Of(q, a.Role.Name).LockWorker()
	if errors.Is(err, safedir.ErrHeld) {
		return cli.Failf("Another `swarmbox work` already runs for %s. Two would do each task twice.", a.Role.Name)
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	if w.listener, err = q.Listen(a.Role.Name); err != nil {
		return err
	}
	defer w.listener.Close()
	runner.Begin(resuming)
	for ctx.Err() == nil {
		if err := w.doNext(ctx); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (w *worker) doNext(ctx context.Context) error {
	var job Job
	if err := w.persist(ctx, func() error { return w.awaitJob(ctx, &job) }); err != nil {
		return err
	}
	began := w.Env.Now()
	result, err := w.runner.Run(ctx, job)
	if err != nil {
		return err
	}
	// Apart from the job, which must not be done again for want of this.
	return w.persist(ctx, func() error {
		_, err := w.locked(func(in *queue.Inbox) (bool, error) { return true, w.settle(in, job, result, began) })
		return err
	})
}

// persist repeats a try until the file system can be reached. Nobody is there to
// start a headless agent again.
func (w *worker) persist(ctx context.Context, try func() error) error {
	for warned := false; ; warned = true {
		err := try()
		if !safedir.IsUnreachable(err) {
			return err
		}
		if !warned {
			w.Env.Warnf("%v; trying again every second.", err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second):
		}
	}
}

// awaitJob accepts or resumes work as ready does, once the role's pause is over.
func (w *worker) awaitJob(ctx context.Context, job *Job) error {
	for {
		var pause time.Duration
		found, err := w.locked(func(in *queue.Inbox) (found bool, err error) {
			if pause, err = w.pause(in); pause > 0 || err != nil {
				return false, err
			}
			return w.take(in, job)
		})
		if found || err != nil {
			return err
		}
		if pause <= 0 {
			err = w.listener.Wait(ctx)
		} else {
			// In short steps: another worker may end the pause, and a timer stands
			// still while the machine sleeps.
			step, cancel := context.WithTimeout(ctx, min(pause, time.Second))
			_ = w.listener.Wait(step) // it only fails with the step
			cancel()
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

// pause returns how long no work may be started.
func (w *worker) pause(in *queue.Inbox) (time.Duration, error) {
	q, err := queue.Create(w.Project, w.first.Path)
	if err != nil {
		return 0, err
	}
	defer q.Close()
	s, now := rolestate.Of(q, w.first.Name).Setbacks(), w.Env.Now()
	// A worker that was started since tries at once: the person may have mended the cause.
	if s.Outage.Met.After(w.started) && s.Outage.Until.After(now) {
		return s.Outage.Until.Sub(now), nil
	}
	if len(s.Strikes) == 0 {
		return 0, nil
	}
	at, err := in.OnlyBehind(w.Role.Name)
	if at.After(now) {
		return 0, err // the clock was set back
	}
	return at.Add(retryAfter).Sub(now), err
}

func (w *worker) take(in *queue.Inbox, job *Job) (found bool, err error) {
	// From the root where that can be reached, since an agent can edit its own copy.
	w.Settings, err = w.Project.Settings(cmp.Or(w.Project.Root, w.Role.Path))
	if err != nil {
		return false, err
	}
	work, err := w.next(in)
	if work == nil || err != nil {
		return false, err
	}
	*job = w.describe(in.Queue, work)
	// Now, since a cancel may move the files once the inbox is unlocked.
	for i := range job.Facts {
		if job.Facts[i], err = job.Item(i); err != nil {
			return false, err
		}
	}
	return true, in.Shown(work)
}

// settle deals with a job after a run. The program may have ended it by itself, or
// the person have cancelled it.
func (w *worker) settle(in *queue.Inbox, job Job, result Result, began time.Time) error {
	work, err := in.Current(w.Role.Name)
	if err != nil {
		return err
	}
	if work == nil || work.Path != job.Work.Path {
		return w.settleEnded(in, job, result, began)
	}
	// What was handed on is done, however the program ended.
	if result.Kind == Succeeded || work.ForwardedAs() != "" {
		err := w.finish(in, work, "")
		refusal, refused := errors.AsType[*protocol.Refusal](err)
		switch {
		case err == nil:
			return w.settleEnded(in, job, result, began)
		case !refused:
			return err
		case refusal.Token == protocol.ForwardRequired:
			next := strings.Join(w.Settings.Chain.Next(w.Role.Name), ",")
			result.Cause = "the command ended without the git_handoff owed to " + next
		default:
			result.Cause = "the command ended too soon: " + refusal.Problem
		}
		if result.Kind == Succeeded {
			result.Kind = Crashed
		}
	}
	verdict, err := w.judge(job, result, began)
	switch {
	case err != nil:
	case verdict == Failed:
		err = w.finish(in, work, result.text())
	case verdict == PutBehind:
		err = in.PutBehind(work, w.Env.Now())
	}
	if err == nil {
		w.runner.Ended(job, verdict, result.text())
	}
	return err
}

// settleEnded is for work that is no longer in process. An outage that came after
// its end still pauses the role.
func (w *worker) settleEnded(in *queue.Inbox, job Job, result Result, began time.Time) error {
	if result.Kind != Outage {
		result = Result{}
	}
	if _, err := w.judge(job, result, began); err != nil {
		return err
	}
	work, err := in.LoadWork(queue.CompletedDir, job.Work.Name(), queue.IgnoreDamage)
	switch {
	case err != nil:
		return err
	case len(work.Items) > 0 && work.Items[0].GivenUp():
		w.runner.Ended(job, Failed, work.Items[0].Get(protocol.FailedReason))
	default:
		w.runner.Ended(job, Completed, "")
	}
	return nil
}

func (w *worker) judge(job Job, result Result, began time.Time) (verdict Verdict, err error) {
	q, err := queue.Create(w.Project, w.first.Path)
	if err != nil {
		return "", err
	}
	defer q.Close()
	var ids []string
	for _, item := range job.Facts {
		ids = append(ids, item.ID)
	}
	err = rolestate.Of(q, w.first.Name).ChangeSetbacks(func(s *protocol.Setbacks) {
		verdict = judge(s, ids, result, began, w.Env.Now())
	})
	return verdict, err
}
