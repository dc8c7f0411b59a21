//go:build !asmac

package pane

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// hasBlockedReader says that some process waits in read(2) on the terminal.
// Linux lets in one reader at a time, and turns away a second that will not
// wait, even if it asks for no bytes. That holds across namespaces, and needs
// no right to trace the reader.
func hasBlockedReader(fd int) bool {
	// Another look at the same instant, by `status`, holds that place too, but
	// only for microseconds.
	for range 3 {
		if _, err := unix.Read(fd, nil); !errors.Is(err, unix.EAGAIN) {
			return false
		}
	}
	return true
}

// foreground lists the processes of the foreground group on the terminal of
// process pid. Their descendants count too, since a sandbox moves its program
// to a session of its own.
func foreground(pid int, tty string) ([]process, error) {
	first, err := readStat(pid)
	if err != nil {
		return nil, err
	}
	device, err := os.Stat(tty)
	if err != nil {
		return nil, err
	}
	children := childrenOf
	if _, err := os.Stat(procPath(pid, "task/"+strconv.Itoa(pid)+"/children")); err != nil {
		// A kernel built without that file.
		byParent := map[int][]int{}
		for pid, stat := range everyProcess() {
			byParent[stat.parent] = append(byParent[stat.parent], pid)
		}
		children = func(pid int) []int { return byParent[pid] }
	}
	var front []process
	var walk func(pid int, inFront bool)
	walk = func(pid int, inFront bool) {
		stat, err := readStat(pid)
		if err != nil {
			return // it has just exited
		}
		below := children(pid)
		inFront = inFront || stat.group == first.frontGroup
		if inFront {
			input, err := os.Stat(procPath(pid, "fd/0"))
			front = append(front, process{
				args: strings.Split(strings.TrimSuffix(readProc(pid, "cmdline"), "\x00"), "\x00"),
				// Another user's descriptors are hidden, and may well be the terminal.
				onTTY:   os.IsPermission(err) || err == nil && os.SameFile(input, device),
				mayPoll: stat.sleeping && isPolling(readProc(pid, "wchan")),
				parent:  len(below) > 0,
			})
		}
		for _, child := range below {
			walk(child, inFront)
		}
	}
	walk(pid, false)
	return front, nil
}

// isPolling judges the kernel function in which a process sleeps; "0" and ""
// mean that the kernel does not say.
func isPolling(wchan string) bool {
	return strings.Contains(wchan, "poll") || strings.Contains(wchan, "select") || wchan == "0" || wchan == ""
}

func childrenOf(pid int) []int {
	var children []int
	threads, _ := os.ReadDir(procPath(pid, "task"))
	for _, thread := range threads {
		for field := range strings.FieldsSeq(readProc(pid, "task/"+thread.Name()+"/children")) {
			if child, err := strconv.Atoi(field); err == nil {
				children = append(children, child)
			}
		}
	}
	return children
}
