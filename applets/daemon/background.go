package daemon

import "context"

// A background is a goroutine that works beside the daemon's loop.
type background struct {
	poked  chan struct{}
	cancel context.CancelFunc
	ended  chan struct{}
}

func (b *background) begin(run func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	*b = background{poked: make(chan struct{}, 1), cancel: cancel, ended: make(chan struct{})}
	go func() {
		defer close(b.ended)
		run(ctx)
	}()
}

// poke says that there may be something to do. It never waits.
func (b *background) poke() {
	select {
	case b.poked <- struct{}{}:
	default:
	}
}

// stop returns once the goroutine has ended, or at once if it never began.
func (b *background) stop() {
	if b.cancel != nil {
		b.cancel()
		<-b.ended
	}
}
