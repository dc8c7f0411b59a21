package work

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"swarmbox/applets/internal/agent"
	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/process"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/rolestate"
	"swarmbox/protocol/safedir"
	"swarmbox/protocol/worklog"
)

// A worker runs one command for each piece of its work.
type worker struct {
	*agent.Receiver
	given    []string        // the command; nil for the role's agent
	quiet    bool            // `up` started it, so nobody reads its output
	left     protocol.Amount // of its job's budget
	began    time.Time       // when it last found no pause, and so began its job
	listener *queue.Listener

	outage    time.Time // when the latest pause that it knows of began
	pauseEnds time.Time // by the clock that is never set back
}

// serve waits for work, has it done and completes it, until the context ends. If only taking
// ends, which lies within that context, it first finishes the run that is under way.
func (w *worker) serve(ctx, taking context.Context) error {
	q, err := queue.Create(w.Project, w.Role.Path)
	if err != nil {
		return err
	}
	defer q.Close()
	files := rolestate.Of(q, w.Role.Name)
	resuming := files.HadWorker()
	lock, err := files.LockWorker()
	if errors.Is(err, safedir.ErrHeld) {
		return cli.Failf("Another `swarmbox work` already runs for %s. Two would do each task twice.", w.Role.Name)
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	if w.listener, err = w.Listen(q); err != nil {
		return err
	}
	defer w.listener.Close()
	// The command of a worker that was killed may still be at the task.
	if resuming {
		process.EndCommands(w.mark())
	}
	// A worker that has just started tries at once: the person may have mended the cause.
	w.outage = w.setbacks(q).Setbacks().Outage.Met
	for err == nil {
		err = cmp.Or(w.doNext(ctx, taking), taking.Err())
	}
	return err
}

func (w *worker) doNext(ctx, taking context.Context) error {
	var job agent.Job
	if err := w.persist(taking, func() error { return w.awaitJob(taking, &job) }); err != nil {
		return err
	}
	r, err := w.run(ctx, job)
	if ctx.Err() != nil {
		return ctx.Err() // the job stays in process
	}
	if err != nil {
		r = result{Kind: outage, Cause: "its command cannot be run: " + err.Error()}
	}
	// Apart from the job, which must not be done again for want of this.
	return w.persist(ctx, func() error {
		_, err := w.Locked(func(in *queue.Inbox) (bool, error) { return true, w.settle(in, job, r) })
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
func (w *worker) awaitJob(ctx context.Context, job *agent.Job) error {
	for {
		var pause time.Duration
		// From the root where that can be reached, since an agent can edit its own copy.
		settings, err := w.Project.Settings(cmp.Or(w.Project.Root, w.Role.Path))
		if err != nil {
			return err
		}
		w.Settings = settings
		found, err := w.Locked(func(in *queue.Inbox) (found bool, err error) {
			if pause, err = w.pause(in); pause > 0 || err != nil {
				return false, err
			}
			*job, err = w.Take(in)
			return job.Work != nil && err == nil, err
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
	// Before the look, or an outage that another worker meets meanwhile would count twice.
	now := w.Env.Now()
	w.began = now
	s := w.setbacks(in.Queue).Setbacks()
	if !s.Outage.Met.Equal(w.outage) {
		w.outage, w.pauseEnds = s.Outage.Met, now.Add(s.Outage.Until.Sub(s.Outage.Met))
	}
	// The one clock goes on while the machine sleeps, and the other cannot be set back.
	if pause := min(s.Outage.Until.Sub(now), w.pauseEnds.Sub(now)); pause > 0 {
		return pause, nil
	}
	if until := worklog.SpentUntil(w.Project, w.Settings.Budget, now); !until.IsZero() {
		return until.Sub(now), nil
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

// settle deals with a job after a run. The program may have ended it by itself, or
// the person have cancelled it.
func (w *worker) settle(in *queue.Inbox, job agent.Job, r result) error {
	work, err := in.Current(w.Role.Name)
	if err != nil {
		return err
	}
	if work == nil || work.Path != job.Work.Path {
		return w.settleEnded(in, job, r)
	}
	// What was handed on is done, however the program ended.
	if r.Kind == succeeded || work.ForwardedAs() != "" {
		err := w.Finish(in, work, "")
		refusal, refused := errors.AsType[*protocol.Refusal](err)
		switch {
		case err == nil:
			return w.settleEnded(in, job, r)
		case !refused:
			return err
		case refusal.Token == protocol.ForwardRequired:
			next := strings.Join(w.Settings.Chain.Next(w.Role.Name), ",")
			r.Cause = "the command ended without the git_handoff owed to " + next
		default:
			r.Cause = "the command ended too soon: " + refusal.Problem
		}
		if r.Kind == succeeded {
			r.Kind = crashed
		}
	}
	v, err := w.judge(in.Queue, job, r)
	switch {
	case err != nil:
	case v == failed:
		err = w.Finish(in, work, r.text())
	case v == putBehind:
		err = in.PutBehind(work, w.Env.Now())
	}
	if err == nil {
		w.tell(job, v, r.text())
	}
	return err
}

// settleEnded is for work that is no longer in process. An outage that came after
// its end still pauses the role.
func (w *worker) settleEnded(in *queue.Inbox, job agent.Job, r result) error {
	work, err := in.LoadWork(queue.CompletedDir, job.Work.Name(), queue.IgnoreDamage)
	if err != nil {
		return err
	}
	if r.Kind != outage && r.Kind != uneventful {
		r = result{}
	}
	if _, err := w.judge(in.Queue, job, r); err != nil {
		return err
	}
	if len(work.Items) == 0 || !work.Items[0].GivenUp() {
		w.tell(job, completed, "")
		return nil
	}
	reason := work.Items[0].Get(protocol.FailedReason)
	w.tell(job, failed, reason)
	_, err = w.judge(in.Queue, job, result{Kind: hopeless, Cause: "it was given up", LastWords: reason}) // for a retry
	return err
}

// setbacks are kept by the role's first worker, for all of them.
func (w *worker) setbacks(q *queue.Queue) rolestate.Files {
	return rolestate.Of(q, protocol.RoleOf(w.Role.Name))
}

func (w *worker) judge(q *queue.Queue, job agent.Job, r result) (v verdict, err error) {
	var ids []string
	for _, item := range job.Facts {
		ids = append(ids, item.ID)
	}
	err = w.setbacks(q).ChangeSetbacks(func(s *rolestate.Setbacks) {
		v = judge(s, ids, r, w.began, w.Env.Now())
	})
	return v, err
}

// tell is for a person who watches.
func (w *worker) tell(job agent.Job, v verdict, cause string) {
	if !w.quiet {
		w.Env.Notef("%s", strings.TrimSuffix(fmt.Sprintf("%s: %s %s: %s", w.Role.Name, v, job.Name(), cause), ": "))
	}
}
