package wake

import (
	"time"

	"swarmbox/protocol"
)

const (
	firstGap = 5 * time.Second // doubles with each unanswered wake-up
	maxTries = 6
	stuckGap = 30 * time.Minute
)

// A schedule decides when a role is owed a wake-up, from the states that its
// inbox went through and the wake-ups that it was given.
type schedule struct {
	remind time.Duration

	mail     protocol.Mail
	covered  map[string]bool // for each waiting file, whether a wake-up stands for it
	fresh    bool            // something waits that none stands for
	arrivals int             // files seen so far, counting what was there at the start
	moved    time.Time       // when the agent last took or finished work

	tries       int // wake-ups since then
	first, last time.Time
}

// A reason is why a wake-up is owed.
type reason int

const (
	nothing  reason = iota
	forMail         // mail waits, or work was accepted and never shown
	reminder        // work is in process, and the agent may have stopped
)

// observe takes in the inbox's present state.
func (s *schedule) observe(mail protocol.Mail, now time.Time) {
	starting := s.covered == nil
	if starting && mail.Unseen {
		s.arrivals++
	}
	covered := make(map[string]bool, len(mail.Waiting))
	stayed := 0
	for _, name := range mail.Waiting {
		was, known := s.covered[name]
		if known {
			stayed++
		} else {
			s.arrivals++
		}
		covered[name] = was
	}
	if starting || stayed < len(s.covered) || mail.Current != s.mail.Current || mail.Unseen != s.mail.Unseen {
		s.moved = now
		s.tries = 0
		s.fresh = false
	}
	// Work is unseen for an instant whenever it is accepted, so only work found
	// that way at the start is a cause to wake at once.
	s.fresh = mail.Unseen && (starting || s.fresh)
	s.mail = mail
	s.covered = covered
	if s.tries > 0 && now.Before(s.last.Add(firstGap)) {
		s.cover()
	}
	for _, is := range covered {
		s.fresh = s.fresh || !is
	}
}

func (s *schedule) cover() {
	for name := range s.covered {
		s.covered[name] = true
	}
	s.fresh = false
}

// woke records a wake-up.
func (s *schedule) woke(why reason, now time.Time) {
	s.cover()
	s.last = now
	if why != forMail {
		return
	}
	if s.tries == 0 {
		s.first = now
	}
	s.tries++
}

// open says that the agent has work to take or to finish.
func (s *schedule) open() bool {
	return !s.mail.Listening && (s.mail.Current != "" || len(s.mail.Waiting) > 0)
}

// working says that the agent has seen the work that is in process.
func (s *schedule) working() bool { return s.mail.Current != "" && !s.mail.Unseen }

// next returns the wake-up that comes next if the inbox stays as it is.
func (s *schedule) next() (why reason, at time.Time) {
	since := s.moved
	if s.last.After(since) {
		since = s.last
	}
	switch {
	case s.fresh:
		return forMail, time.Time{}
	case s.working() && s.remind > 0:
		return reminder, since.Add(s.remind)
	case s.working(), len(s.mail.Waiting) == 0 && !s.mail.Unseen:
		return nothing, time.Time{}
	case s.tries >= maxTries:
		return forMail, since.Add(stuckGap)
	}
	return forMail, since.Add(firstGap << max(s.tries-1, 0))
}

// report counts the wake-ups that are unanswered; one that was given during work
// in process needs no answer. After the last try the agent has firstGap to answer
// before it counts as stuck, and changes is the end of that time.
func (s *schedule) report(now time.Time) (r protocol.WakeReport, changes time.Time) {
	if s.tries == 0 || s.working() {
		return r, changes
	}
	r = protocol.WakeReport{Since: s.first, Tries: s.tries, Stuck: s.tries >= maxTries}
	if limit := s.last.Add(firstGap); s.tries == maxTries && now.Before(limit) {
		r.Stuck = false
		changes = limit
	}
	return r, changes
}
