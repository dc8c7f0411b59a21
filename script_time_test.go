package main

import (
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"swarmbox/applets/e2e/rig"
)

// Only a story that fails uses these up. They leave room for a loaded machine.
const (
	awaitLimit = 15 * time.Second // for one await
	storyLimit = 60 * time.Second // for a whole story, so that a command that hangs ends too
)

// A storyTimer holds one story's time limits.
type storyTimer struct {
	await time.Duration
	limit *time.Timer // kills the story's processes
}

type timerKey struct{}

func startStoryTimer(home string) *storyTimer {
	kill := func() { _ = rig.KillAll(home) } // the story's end tries again, and reports
	return &storyTimer{await: awaitLimit, limit: time.AfterFunc(storyLimit, kill)}
}

// patience DURATION is for a story that truly waits long. From here on each await
// may take that long, and the rest of the story that much longer than usual.
func patience(ts *testscript.TestScript, _ bool, args []string) {
	duration, err := time.ParseDuration(args[0])
	ts.Check(err)
	timer := ts.Value(timerKey{}).(*storyTimer)
	timer.await = duration
	if timer.limit.Stop() {
		timer.limit.Reset(storyLimit + duration)
	}
}

// await CHECK ARGS... repeats a check until it passes.
func await(ts *testscript.TestScript, _ bool, args []string) {
	check := checks()[args[0]]
	limit := ts.Value(timerKey{}).(*storyTimer).await
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check(ts, args[1:])
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("not true within %v (see `patience`): %v", limit, err)
		}
		time.Sleep(pause)
	}
}
