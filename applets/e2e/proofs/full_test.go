//go:build full

package proofs

import (
	"syscall"
	"testing"
)

func init() { full = true }

// A file that cannot be read must not be taken for one that is not there.
func TestFailingAtEachRead(t *testing.T) {
	var all []series
	for first := range 2 {
		all = append(all, series{fate: fate{skip: true, errno: syscall.EIO}, first: first + 1, stride: 2, reads: true})
	}
	t.Logf("%d faults injected", breakAll(t, all...))
}
