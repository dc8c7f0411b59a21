package process

import (
	"os/exec"
	"syscall"
	"testing"
	"time"
)

func TestAGroupOfZombiesIsEmpty(t *testing.T) {
	cmd := exec.Command("sleep", "1000")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer cmd.Wait() // until then, nothing reaps it
	if group(cmd.Process.Pid) == nil {
		t.Error("a group that runs counts as empty")
	}
	_ = cmd.Process.Kill()
	if !Await(time.Minute, func() bool { return group(cmd.Process.Pid) == nil }) {
		t.Error("a zombie is waited for")
	}
}
