package wake

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"swarmbox/protocol"
)

// A bench is a Waker with a double for its inbox and its agent, on a fake clock.
type bench struct {
	t     *testing.T
	waker *Waker
	began time.Time

	sync.Mutex
	mail    protocol.Mail
	mailErr error
	held    string        // why the agent refuses
	still   time.Duration // how long its screen has stood still
	during  func()        // runs between the look and the typing
	idleAt  time.Duration // since when the agent has been idle
	wakes   []time.Duration
	looks   int
	reads   int
	report  protocol.WakeReport
}

func onBench(t *testing.T, role Role, mail protocol.Mail, story func(*bench)) {
	synctest.Test(t, func(t *testing.T) {
		b := &bench{t: t, began: time.Now(), mail: mail}
		role.Name, role.Log = "coder", t.Logf
		role.Mail = func() (protocol.Mail, error) {
			b.Lock()
			defer b.Unlock()
			b.reads++
			return b.mail, b.mailErr
		}
		role.Report = func(r protocol.WakeReport) {
			b.Lock()
			defer b.Unlock()
			if r == b.report {
				t.Errorf("reported %+v twice", r)
			}
			b.report = r
		}
		b.waker = start(role, b)
		defer b.waker.Stop()
		synctest.Wait()
		story(b)
	})
}

func (b *bench) wake(_ context.Context, a attempt, owed func() bool) (bool, hold) {
	b.Lock()
	b.looks++
	held, idle := b.held, time.Since(b.began)-b.idleAt
	still := b.still
	if b.during != nil {
		b.during()
	}
	b.Unlock()
	switch {
	case held != "":
		return false, hold{reason: held, still: still}
	case idle < a.idleFor:
		return false, hold{reason: "not for long enough", ends: a.idleFor - idle}
	case !owed():
		return false, hold{}
	}
	b.change(func() { b.wakes = append(b.wakes, time.Since(b.began)) })
	return true, hold{}
}

func (b *bench) change(f func()) {
	b.Lock()
	defer b.Unlock()
	f()
}

func (b *bench) set(mail protocol.Mail) {
	b.change(func() { b.mail = mail })
	b.waker.Poke()
	synctest.Wait()
}

func (b *bench) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (b *bench) wantWakes(seconds ...time.Duration) {
	b.t.Helper()
	b.Lock()
	defer b.Unlock()
	for i := range seconds {
		seconds[i] *= time.Second
	}
	if !slices.Equal(b.wakes, seconds) {
		b.t.Fatalf("woken at %v, want %v", b.wakes, seconds)
	}
}

func (b *bench) wantReport(want protocol.WakeReport) {
	b.t.Helper()
	b.Lock()
	defer b.Unlock()
	if b.report != want {
		b.t.Fatalf("report is %+v, want %+v", b.report, want)
	}
}

func waiting(names ...string) protocol.Mail { return protocol.Mail{Waiting: names} }

func inProcess(current string, names ...string) protocol.Mail {
	return protocol.Mail{Current: current, Waiting: names}
}

func TestNothingRunsWithoutMail(t *testing.T) {
	for _, mail := range []protocol.Mail{{}, inProcess("a"), {Listening: true}} {
		onBench(t, Role{}, mail, func(b *bench) {
			b.pass(24 * time.Hour)
			if b.looks != 0 || b.reads != 1 {
				t.Errorf("%+v: %d looks and %d reads, want only the first read", mail, b.looks, b.reads)
			}
		})
	}
}

func TestUnansweredWakeUpsSlowDownUntilStuck(t *testing.T) {
	onBench(t, Role{}, waiting("a"), func(b *bench) {
		b.pass(159 * time.Second)
		b.wantWakes(0, 5, 15, 35, 75, 155)
		b.wantReport(protocol.WakeReport{Since: b.began, Tries: 6})
		b.pass(time.Second)
		b.wantReport(protocol.WakeReport{Since: b.began, Tries: 6, Stuck: true})
		b.pass(time.Hour)
		b.wantWakes(0, 5, 15, 35, 75, 155, 1955, 3755)
		b.set(inProcess("a"))
		b.wantReport(protocol.WakeReport{})
	})
}

func TestOneWakeUpCoversABurst(t *testing.T) {
	onBench(t, Role{}, waiting("a", "b"), func(b *bench) {
		b.pass(4 * time.Second)
		b.set(waiting("a", "b", "c"))
		b.set(inProcess("a", "b", "c"))
		b.pass(time.Hour)
		b.wantWakes(0)
	})
}

func TestMailAfterAnAnswerWakesAtOnce(t *testing.T) {
	onBench(t, Role{}, waiting("a"), func(b *bench) {
		b.pass(time.Second)
		b.set(waiting("b")) // the first was taken and finished between two pokes
		b.wantWakes(0, 1)
	})
}

func TestWorkInProcessGetsOneWakeUpForEachBurst(t *testing.T) {
	onBench(t, Role{}, inProcess("a", "b"), func(b *bench) {
		b.pass(time.Second)
		b.set(inProcess("a", "b", "c"))
		b.pass(59 * time.Second)
		b.set(inProcess("a", "b", "c", "d"))
		b.pass(time.Hour)
		b.wantWakes(0, 60)
		b.wantReport(protocol.WakeReport{})
	})
}

func TestMailLeftAfterWorkIsWokenFor(t *testing.T) {
	onBench(t, Role{}, waiting("a", "b"), func(b *bench) {
		b.set(inProcess("a", "b"))
		b.pass(time.Minute)
		b.set(waiting("b"))
		b.pass(5 * time.Second)
		b.wantWakes(0, 65)
	})
}

func TestWorkThatWasNeverShown(t *testing.T) {
	unseen := protocol.Mail{Current: "a", Unseen: true}
	onBench(t, Role{}, unseen, func(b *bench) {
		b.pass(5 * time.Second)
		b.wantWakes(0, 5)
	})
	// The instant between accepting and printing is no cause.
	onBench(t, Role{}, waiting("a"), func(b *bench) {
		b.pass(2 * time.Second)
		b.set(unseen)
		b.wantWakes(0)
		b.pass(5 * time.Second)
		b.wantWakes(0, 7)
	})
}

func TestAHoldIsReportedAndEndsByItself(t *testing.T) {
	onBench(t, Role{}, protocol.Mail{}, func(b *bench) {
		b.change(func() { b.held = "working" })
		b.set(waiting("a"))
		b.pass(time.Hour)
		b.wantReport(protocol.WakeReport{Hold: "working", Since: b.began})
		if b.looks > 3700 {
			t.Errorf("%d looks in an hour, want about one a second", b.looks)
		}
		b.change(func() { b.held = "" })
		b.pass(time.Second)
		if len(b.wakes) != 1 || b.report.Hold != "" || b.report.Tries != 1 {
			t.Errorf("woken at %v with report %+v, want one try and no hold", b.wakes, b.report)
		}
	})
}

func TestMailTakenDuringTheLookNeedsNoWakeUp(t *testing.T) {
	onBench(t, Role{}, protocol.Mail{}, func(b *bench) {
		b.change(func() { b.during = func() { b.mail = protocol.Mail{} } })
		b.set(waiting("a"))
		b.pass(time.Hour)
		b.wantWakes()
	})
}

func TestAListenerIsWokenOnlyOnceItHasDied(t *testing.T) {
	onBench(t, Role{}, protocol.Mail{Waiting: []string{"a"}, Listening: true}, func(b *bench) {
		b.pass(59 * time.Second)
		b.change(func() { b.mail.Listening = false }) // and nothing pokes
		b.pass(time.Second)
		b.wantWakes(60)
	})
}

func TestAnUnreadableInboxIsReportedAndTriedAgain(t *testing.T) {
	onBench(t, Role{}, protocol.Mail{}, func(b *bench) {
		b.change(func() { b.mailErr = errors.New("stale handle") })
		b.set(waiting("a"))
		b.wantReport(protocol.WakeReport{Hold: "cannot read the inbox: stale handle", Since: b.began})
		b.change(func() { b.mailErr = nil })
		b.pass(2 * time.Second)
		b.wantWakes(2)
	})
}

func TestRemindCountsOnlyIdleTime(t *testing.T) {
	onBench(t, Role{Remind: 100 * time.Second}, inProcess("a"), func(b *bench) {
		b.change(func() { b.held = "working" })
		b.pass(150 * time.Second)
		b.wantReport(protocol.WakeReport{})
		b.change(func() { b.held, b.idleAt = "", 150*time.Second })
		b.pass(200 * time.Second)
		b.wantWakes(250, 350)
		b.wantReport(protocol.WakeReport{})
		b.set(protocol.Mail{})
		b.pass(time.Hour)
		b.wantWakes(250, 350)
	})
}

func TestAHoldOnAStillScreenIsReportedAsFrozen(t *testing.T) {
	for _, mail := range []protocol.Mail{waiting("a"), inProcess("a", "b"), inProcess("a")} {
		onBench(t, Role{Remind: time.Second}, protocol.Mail{}, func(b *bench) {
			b.change(func() { b.held, b.still = "working", time.Hour })
			b.set(mail)
			wantFrozen := func(after time.Duration, want bool) {
				t.Helper()
				b.pass(after)
				b.Lock()
				defer b.Unlock()
				if b.report.Frozen != want || want && b.report.Hold != "working" {
					t.Errorf("%+v: report is %+v, want frozen %t", mail, b.report, want)
				}
			}
			wantFrozen(time.Minute, false)
			wantFrozen(2*time.Minute, true)
			b.change(func() { b.still = 0 })
			wantFrozen(10*time.Second, false)
		})
	}
}

func TestOffNeverWakes(t *testing.T) {
	onBench(t, Role{How: protocol.WakeOff, Remind: time.Second}, waiting("a"), func(b *bench) {
		b.set(waiting("a", "b"))
		b.pass(time.Hour)
		b.wantWakes()
	})
}
