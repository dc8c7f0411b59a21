package process

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"testing"
)

// runScript cancels the context when the script prints a line. It returns only
// once every process that the script started has let go of its output.
func runScript(t *testing.T, script string) (code int, err error) {
	t.Helper()
	output, pipe, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	closed := make(chan struct{})
	go func() {
		if bufio.NewScanner(output).Scan() {
			cancel()
		}
		_, _ = io.Copy(io.Discard, output)
		close(closed)
	}()
	cmd := exec.Command("sh", "-c", script)
	cmd.Stdout = pipe
	status, err := RunGroup(ctx, cmd)
	pipe.Close()
	<-closed
	return status.ExitStatus(), err
}

func TestWhatOutlivesACommandIsEnded(t *testing.T) {
	t.Parallel()
	if code, err := runScript(t, "sleep 3000 & exit 7"); code != 7 || err != nil {
		t.Errorf("got %d, %v", code, err)
	}
}

func TestAGroupIsAskedToEndFirst(t *testing.T) {
	t.Parallel()
	code, err := runScript(t, "trap 'exit 9' TERM; sh -c 'echo ready; exec sleep 3000' & wait")
	if code != 9 || !errors.Is(err, context.Canceled) {
		t.Errorf("got %d, %v", code, err)
	}
}

func TestAGroupThatIgnoresTermIsKilled(t *testing.T) {
	t.Parallel()
	if _, err := runScript(t, "trap '' TERM; sleep 3000 & echo ready; wait"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
