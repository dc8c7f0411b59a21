package queue

import (
	"time"

	"swarmbox/protocol"
)

// PutBehind is Requeue for work that is to wait behind all other mail, also what
// comes later. Cut short, it leaves some of the work waiting in its old place.
func (in *Inbox) PutBehind(w *Work, now time.Time) error {
	if err := in.Requeue(w); err != nil {
		return err
	}
	for _, item := range w.Items {
		to, err := in.freeName(NewDir, protocol.LaterName(item.Name(), now))
		if err != nil {
			return err
		}
		if err := in.Dir.Rename(item.File, to); err != nil {
			return err
		}
	}
	in.Dir.Ring(DaemonBell) // the worker is free for other mail
	return nil
}

// OnlyBehind returns when the role's next work was put behind the rest, if only such work is
// left. Otherwise it returns the zero time.
func (q *Queue) OnlyBehind(role string) (first time.Time, err error) {
	mail, err := q.Mail(role)
	if mail.Current != "" {
		return time.Time{}, err
	}
	for name := range inOrder(mail.Waiting) {
		return protocol.PutBehindAt(name), nil
	}
	return time.Time{}, err
}
