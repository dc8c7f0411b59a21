package protocol

import (
	"fmt"
	"strings"
)

// A Token starts a refusal. Prompts and scripts match on it.
type Token string

const (
	HandoffInvalid      Token = "HANDOFF INVALID"
	AmbiguousTaskState  Token = "AMBIGUOUS_TASK_STATE"
	InvalidReceiveMode  Token = "INVALID_RECEIVE_MODE"
	ForwardRequired     Token = "FORWARD_REQUIRED"
	MergeRequired       Token = "MERGE_REQUIRED"
	ConflictMarkers     Token = "CONFLICT_MARKERS"
	WrongRecipient      Token = "WRONG_RECIPIENT"
	UncommittedWork     Token = "UNCOMMITTED_WORK"
	TaskCancelled       Token = "TASK_CANCELLED"
	InProcessIsBatch    Token = "TASK_IN_PROCESS_IS_BATCH"
	InProcessIsSingle   Token = "TASK_IN_PROCESS_IS_SINGLE"
	CurrentWorkIsBatch  Token = "CURRENT_WORK_IS_BATCH"
	CurrentWorkIsSingle Token = "CURRENT_WORK_IS_SINGLE_TASK"
	NoCurrentTask       Token = "NO_CURRENT_TASK"
	NoCurrentBatch      Token = "NO_CURRENT_BATCH"
)

// A Refusal is a helper's answer to a request that it will not carry out. Its
// reader is an agent with nothing else to go on, so it says what to do next.
type Refusal struct {
	Token           Token
	Problem, Repair string
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("%s: %s\n%s", r.Token, r.Problem, r.Repair)
}

// ExitCode is 1 when there is nothing to complete, and 2 for the rest.
func (r *Refusal) ExitCode() int {
	if r.Token == NoCurrentTask || r.Token == NoCurrentBatch {
		return 1
	}
	return 2
}

// A Fault is one mistake in a draft or a configuration file.
type Fault struct {
	Line int // 0 if it is about the whole file
	Text string
}

func (f Fault) String() string {
	if f.Line == 0 {
		return f.Text
	}
	return fmt.Sprintf("Line %d: %s", f.Line, f.Text)
}

// Faults are all the mistakes in one file, so that one edit can mend them.
type Faults []Fault

// Add records a fault.
func (f *Faults) Add(line int, format string, args ...any) {
	*f = append(*f, Fault{line, fmt.Sprintf(format, args...)})
}

// String lists the faults, a line each. A file of the wrong kind altogether has
// a fault on every line, and the first few make the point.
func (f Faults) String() string {
	const most = 30
	text := ""
	for _, fault := range f[:min(len(f), most)] {
		text += "- " + fault.String() + "\n"
	}
	if len(f) > most {
		text += fmt.Sprintf("- And %d more.\n", len(f)-most)
	}
	return text
}

// In returns the faults as an error about the named file, or nil for none.
func (f Faults) In(file string) error {
	if len(f) == 0 {
		return nil
	}
	return fmt.Errorf("%s cannot be used:\n%s", file, strings.TrimSuffix(f.String(), "\n"))
}
