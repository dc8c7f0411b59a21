package process

import (
	"context"
	"time"
)

// Await asks until the answer is yes, and reports whether that came in time. Most waits
// are over at once, so it asks less often as one goes on.
func Await(timeout time.Duration, done func() bool) bool {
	for began := time.Now(); !done(); {
		waited := time.Since(began)
		if waited > timeout {
			return false
		}
		time.Sleep(min(2*time.Millisecond+waited/20, 20*time.Millisecond))
	}
	return true
}

// A Background is a goroutine that can be told to look again, and to end.
type Background struct {
	Poked  chan struct{}
	cancel context.CancelFunc
	ended  chan struct{}
}

// Begin starts it.
func (b *Background) Begin(run func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	*b = Background{Poked: make(chan struct{}, 1), cancel: cancel, ended: make(chan struct{})}
	go func() {
		defer close(b.ended)
		run(ctx)
	}()
}

// Poke says that there may be something to do. It never waits.
func (b *Background) Poke() {
	select {
	case b.Poked <- struct{}{}:
	default:
	}
}

// Stop returns once the goroutine has ended, or at once if it never began.
func (b *Background) Stop() {
	if b.cancel != nil {
		b.cancel()
		<-b.ended
	}
}
