package proofs

import (
	"fmt"
	"syscall"
)

// A step is a system call that a traced process is about to make.
type step struct {
	kind   stepKind
	action action
	number uint64
	path   string // what it acts on, as far as its first arguments tell
	target string // a rename's new path
	text   string // what it prints, or the start of that
}

type stepKind int

const (
	looks   stepKind = iota // known to change nothing
	syncs                   // changes only what would survive a power cut
	changes                 // any other, known or not
)

// An action is what a step does, for the changes that the rules of syncing are about.
type action string

const (
	creates     action = "create"
	writes      action = "write"
	renames     action = "rename"
	removes     action = "remove"
	makesFolder action = "mkdir"
	prints      action = "print"
)

func (s step) String() string {
	switch s.action {
	case "":
		return fmt.Sprintf("system call %d on %s", s.number, s.path)
	case renames:
		return fmt.Sprintf("rename %s to %s", s.path, s.target)
	case prints:
		return fmt.Sprintf("print %.60q", s.text)
	}
	return fmt.Sprintf("%s %s", s.action, s.path)
}

// A fate is what the tracer does with a step. The zero value lets it happen.
type fate struct {
	kill  bool // the process, before the step
	skip  bool // the step, which then returns errno
	errno syscall.Errno

	onSuccess func() // called once the step has happened, unless it failed
}

func (f fate) String() string {
	if f.kill {
		return "kill"
	}
	return f.errno.Error()
}
