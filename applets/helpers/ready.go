package helpers

import (
	"context"
	"errors"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
)

// Ready is ready_for_next.sh, in the role's own receive mode.
func Ready(env *cli.Env) error { return ready(env, "") }

// ReadyTask is ready_for_next_task.sh.
func ReadyTask(env *cli.Env) error { return ready(env, protocol.TaskMode) }

// ReadyBatch is ready_for_next_batch.sh.
func ReadyBatch(env *cli.Env) error { return ready(env, protocol.BatchMode) }

func ready(env *cli.Env, mode protocol.Mode) error {
	flags := env.Flags()
	asJSON, wait := flags.Bool("json", false, ""), waitFlag(flags)
	if err := flags.None(); err != nil {
		return err
	}
	out := &report{env: env, asJSON: *asJSON}
	r, err := receive(env, mode, out)
	if err == nil {
		err = r.serve(*wait, r.offer)
	}
	return out.close(err)
}

// A receiver takes a role's work from its inbox.
type receiver struct {
	*Agent
	batch bool
	out   *report
}

func receive(env *cli.Env, mode protocol.Mode, out *report) (*receiver, error) {
	agent, err := identify(env, "Unknown role")
	if err != nil {
		return nil, err
	}
	return agent.receiver(mode, out)
}

func (a *Agent) receiver(mode protocol.Mode, out *report) (r *receiver, err error) {
	if mode == "" {
		mode, err = a.Role.ReceiveMode()
	}
	return &receiver{a, mode == protocol.BatchMode, out}, err
}

// A step runs with the inbox locked, and reports whether it found work to tell of.
type step func(*queue.Inbox) (found bool, err error)

func (r *receiver) locked(do step) (bool, error) {
	q, err := r.Project.Create(r.Role.Path)
	if err != nil {
		return false, err
	}
	defer q.Close()
	in, err := q.LockInbox()
	if err != nil {
		return false, err
	}
	found, err := do(in)
	in.Unlock()
	for _, damage := range in.Rejected {
		r.env.Warnf("a damaged file was moved to %v", damage)
	}
	return found, err
}

// offer accepts or resumes work, and prints it.
func (r *receiver) offer(in *queue.Inbox) (bool, error) {
	work, err := r.next(in)
	if work == nil || err != nil {
		return false, err
	}
	if err := r.out.work(r.Agent, work); err != nil {
		return false, err
	}
	if err := in.Shown(work); err != nil {
		r.env.Warnf("done_with_current.sh will print this work once more: %v", err)
	}
	return true, nil
}

// next returns the work to do now, or nil.
func (r *receiver) next(in *queue.Inbox) (*queue.Work, error) {
	work, err := r.current(in, protocol.InProcessIsBatch, protocol.InProcessIsSingle)
	if err != nil {
		return nil, err
	}
	now := r.env.Now()
	if stale := r.Settings.Stale; work != nil && stale > 0 && now.Sub(work.Items[0].Since(protocol.DequeuedAt)) >= stale {
		if err := in.Requeue(work); err != nil {
			return nil, err
		}
		r.env.Notef("%s was in process for over %v, so it went back to the inbox.", work.Name(), stale)
		work = nil
	}
	if work != nil && !work.Unseen {
		return work, nil
	}
	return in.Accept(r.Role.Name, r.portion(), work, now)
}

func (r *receiver) portion() queue.Take {
	if !r.batch {
		return queue.TakeOne
	} else if r.Settings.BatchAll {
		return queue.TakeAll
	}
	return queue.TakePriority
}

// current returns the work in process, and refuses work of the other mode.
func (r *receiver) current(in *queue.Inbox, isBatch, isSingle protocol.Token) (*queue.Work, error) {
	work, err := in.Current(r.Role.Name)
	if work == nil || work.Batch == r.batch {
		return work, err
	}
	token, mode := isSingle, protocol.TaskMode
	if work.Batch {
		token, mode = isBatch, protocol.BatchMode
	}
	return nil, &protocol.Refusal{Token: token, Problem: work.Path,
		Repair: "Print it with ready_for_next_" + string(mode) + ".sh and complete it with done_with_current_" + string(mode) + ".sh. " +
			"If neither is right, see `swarmbox doctor`."}
}

// A patience is the value of --wait.
type patience struct {
	wait  bool
	limit time.Duration // 0 for none
}

func waitFlag(flags cli.Flags) *patience {
	p := new(patience)
	flags.BoolFunc("wait", "", func(text string) (err error) {
		if *p = (patience{wait: true}); text != "true" {
			p.limit, err = protocol.ParseDuration(text)
			p.wait = p.limit > 0
		}
		return err
	})
	return p
}

// serve runs a step, and prints NO_TASK if it finds nothing in the time allowed.
func (r *receiver) serve(p patience, look step) error {
	if found, err := r.locked(look); found || err != nil {
		return err
	}
	return r.idle(p, look)
}

// idle follows a look that found nothing.
func (r *receiver) idle(p patience, look step) error {
	if !p.wait {
		return r.out.status(noTask)
	}
	ctx := context.Background()
	if p.limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, p.limit)
		defer cancel()
	}
	listener, err := r.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	if err = r.await(ctx, listener, look); errors.Is(err, context.DeadlineExceeded) {
		return r.out.status(noTask)
	}
	return err
}

func (r *receiver) listen() (*queue.Listener, error) {
	q, err := r.Project.Create(r.Role.Path)
	if err != nil {
		return nil, err
	}
	defer q.Close()
	return q.Listen(r.Role.Name)
}

// await repeats a step until it finds work. The inbox is not locked in between.
func (r *receiver) await(ctx context.Context, listener *queue.Listener, look step) error {
	for {
		if found, err := r.locked(look); found || err != nil {
			return err
		}
		if err := listener.Wait(ctx); err != nil {
			return err
		}
	}
}
