package agent

import (
	"context"
	"fmt"
	"math"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/task"
)

// An Output shows an agent what the helpers have done for it.
type Output interface {
	Work(Job) error
	Completed(*queue.Work) error
	Queued(path string) error
	HandedOn(path string) error // Queued, with more to follow
	AuditRequired(draft *protocol.Draft, head string, uncommitted []string) error
	Status(token string) error
}

const (
	noTask      = "NO_TASK"
	batchOpen   = "BATCH_OPEN"
	mailWaiting = "MAIL_WAITING"
)

// Forever is a time to wait for work that has no limit.
const Forever = time.Duration(math.MaxInt64)

// A Receiver takes a role's work from its inbox.
type Receiver struct {
	*Agent
	batch bool
	out   Output

	unready *queue.Work // what a step has accepted for an outsider, and has no folder yet
	trouble string      // why the folder that was then made is not set up
}

// Receiver receives in the given mode, or for "" in the role's own.
func (a *Agent) Receiver(mode config.Mode, out Output) (r *Receiver, err error) {
	if mode == "" {
		mode, err = a.Role.ReceiveMode()
	}
	return &Receiver{Agent: a, batch: mode == config.BatchMode, out: out}, err
}

// Ready accepts or resumes work, waiting at most so long for some.
func (r *Receiver) Ready(wait time.Duration) error {
	if found, err := r.Locked(r.offer); found || err != nil {
		return err
	}
	return r.idle(wait, r.offer)
}

// A step runs with the inbox locked, and reports whether it found work to tell of.
type step func(*queue.Inbox) (found bool, err error)

// Locked runs a step.
func (r *Receiver) Locked(do step) (bool, error) {
	q, err := queue.Create(r.Project, r.Role.Path)
	if err != nil {
		return false, err
	}
	defer q.Close()
	in, err := q.LockInbox()
	if err != nil {
		return false, err
	}
	if r.Settings.Land != "" && !r.apart && task.LastTrial(r.Project, r.Settings).IsRed() {
		in.PassOver = startsTask
	}
	found, err := do(in)
	in.Unlock()
	for _, damage := range in.SetAside {
		r.Env.Warnf("a damaged file was moved to %v", damage)
	}
	// Apart from the lock, which the role's other workers need while `setup` runs.
	if work := r.unready; work != nil {
		r.unready = nil
		if r.trouble, err = r.lendFolder(work); err != nil {
			return false, err
		}
		return r.Locked(r.offer)
	}
	return found, err
}

// startsTask reports whether mail would start a task that has to wait while the tip fails its check.
func startsTask(item *queue.Item) bool {
	action := protocol.Action(item.Get(protocol.ActionHeader))
	return (action == protocol.Start || action == protocol.Release) && item.Get(protocol.Mend) == ""
}

// Listen starts listening for the role's mail, and for the verdict that some of it may wait for.
func (a *Agent) Listen(q *queue.Queue) (*queue.Listener, error) {
	return q.Listen(a.Role.Name, task.TrialPath(a.Project))
}

// offer accepts or resumes work, and prints it.
func (r *Receiver) offer(in *queue.Inbox) (bool, error) {
	work, err := r.next(in)
	if work == nil || err != nil {
		return false, err
	}
	if r.needsFolder(work) {
		r.unready = work
		return true, nil
	}
	job := r.describe(in.Queue, work)
	if r.folder != nil {
		job.Folder, job.Trouble = r.Dir, r.trouble
	}
	if err := r.out.Work(job); err != nil {
		return false, err
	}
	if work.Resumed {
		if waiting, _ := in.HasMail(r.Role.Name); waiting { // a fault there shows when that mail's turn comes
			r.Env.Notef("More mail is waiting, and comes after this work.")
		}
	}
	if err := in.Shown(work); err != nil {
		r.Env.Warnf("done_with_current.sh will print this work once more: %v", err)
	}
	return true, nil
}

// Take accepts or resumes work for a program that is given its Text. The job has no Work
// if there is none.
func (r *Receiver) Take(in *queue.Inbox) (job Job, err error) {
	work, err := r.next(in)
	if work == nil || err != nil {
		return job, err
	}
	job = r.describe(in.Queue, work)
	// Now, since a cancel may move the files once the inbox is unlocked.
	for i := range job.Facts {
		if job.Facts[i], err = job.Item(i); err != nil {
			return job, err
		}
	}
	return job, in.Shown(work)
}

// next returns the work to do now, or nil.
func (r *Receiver) next(in *queue.Inbox) (*queue.Work, error) {
	work, err := r.current(in, protocol.InProcessIsBatch, protocol.InProcessIsSingle)
	if err != nil {
		return nil, err
	}
	now := r.Env.Now()
	stale := r.Settings.Stale
	if work != nil && stale > 0 && now.Sub(work.Items[0].Since(protocol.DequeuedAt)) >= stale {
		if err := in.Requeue(work); err != nil {
			return nil, err
		}
		r.Env.Notef("%s was in process for over %v, so it went back to the inbox.", work.Name(), stale)
		work = nil
	}
	if work == nil && r.Settings.IsRetired(r.Role.Name) {
		return nil, nil
	}
	if work == nil || work.Unseen {
		return in.Accept(r.Role.Name, r.howMuch(), work, now)
	}
	return work, nil
}

func (r *Receiver) howMuch() queue.Take {
	if !r.batch {
		return queue.TakeOne
	}
	if r.Settings.Land != "" {
		return queue.TakeOneAsBatch // a folder holds one task
	}
	if r.Settings.BatchAll {
		return queue.TakeAll
	}
	return queue.TakePriority
}

// current returns the work in process, and refuses work of the other mode.
func (r *Receiver) current(in *queue.Inbox, isBatch, isSingle protocol.Token) (*queue.Work, error) {
	work, err := in.Current(r.Role.Name)
	if work == nil || work.Batch == r.batch {
		return work, err
	}
	token, mode := isSingle, config.TaskMode
	if work.Batch {
		token, mode = isBatch, config.BatchMode
	}
	return nil, &protocol.Refusal{Token: token, Problem: work.Path,
		Repair: fmt.Sprintf("Print it with ready_for_next_%[1]s.sh and complete it with done_with_current_%[1]s.sh. "+
			"If neither is right, see `swarmbox doctor`.", mode)}
}

// idle is called when there is no work. It looks again whenever mail comes, and prints NO_TASK
// once the time to wait is up.
func (r *Receiver) idle(wait time.Duration, look step) error {
	if wait == 0 {
		return r.out.Status(noTask)
	}
	r.ReleaseFolder()
	ctx, cancel := context.WithTimeout(context.Background(), wait)
	defer cancel()
	listener, err := queue.Ask(r.Project, r.Role.Path, r.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	for {
		if found, err := r.Locked(look); found || err != nil {
			return err
		}
		if listener.Wait(ctx) != nil {
			return r.out.Status(noTask)
		}
	}
}
