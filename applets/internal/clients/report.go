package clients

import (
	"bytes"
	"strings"
	"sync"
	"time"

	"swarmbox/protocol"
)

// A Report is what a client said of one headless run.
type Report struct {
	// LastWords are its last message, or its error. They are the model's or a
	// server's text, to be made printable before they are shown.
	LastWords      string
	protocol.Usage // zero where it gave none

	Outage  Outage    // what ended the run, or "" if it was no outage
	Reset   time.Time // when a limit ends, or zero
	Overage bool      // the subscription's limit is reached, and its paid usage has begun
	// Hopeless is why another try would end the same way, such as "a refusal", or "".
	Hopeless string
	Capped   bool // it ended at a limit on the cost of the run
}

// An Outage is a failure of the model's service, which says nothing of the work.
type Outage string

const (
	Limit    Outage = "a usage limit"
	Login    Outage = "a login error"
	Overload Outage = "an overload" // also a server that fails or cannot be reached
	// Unexplained is any other error of the API, or no answer from the model at all.
	Unexplained Outage = "an error of its API"
)

const (
	maxLine  = 1 << 20 // longer events are the output of tools, and are skipped
	maxWords = 2000    // bytes
)

// A Reader is given a headless client's standard output, in pieces of any size. It
// goes by the client's own events, and never by what the model wrote.
type Reader struct {
	// Home is the client's in the sandbox, or "" if it has the person's.
	Home string

	read               func(*Reader, []byte)
	mutex              sync.Mutex
	heardAt            time.Time
	line               []byte
	report             Report
	statusInExit       bool            // the exit code holds the API's status
	counted            map[string]bool // Claude Code's messages, by id
	thread, transcript string          // Codex's id for the run, and its file once that is found
}

// NewReader returns a Reader for one run of a client that RunsHeadless.
func (c Client) NewReader(func() time.Time) *Reader {
	unanswered := Report{Outage: Unexplained} // until the model says something
	return &Reader{read: c.read, heardAt: time.Now(), report: unanswered, counted: map[string]bool{}}
}

// Write never fails.
func (r *Reader) Write(data []byte) (int, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.heardAt = time.Now()
	for piece := range bytes.Lines(data) {
		r.line = append(r.line, piece[:min(len(piece), maxLine-len(r.line))]...)
		if piece[len(piece)-1] == '\n' {
			r.endLine()
		}
	}
	return len(data), nil
}

func (r *Reader) endLine() {
	r.read(r, r.line) // a line that was cut short is no JSON
	r.line = r.line[:0]
}

// SoFar returns what a client that still runs has said.
func (r *Reader) SoFar() Report {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.consultTranscript()
	return r.report
}

// SilentFor returns how long it has printed nothing.
func (r *Reader) SilentFor() time.Duration {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return time.Since(r.heardAt)
}

// Report ends the reading, once the client has exited with that code.
func (r *Reader) Report(exitCode int) Report {
	r.endLine()
	report := r.SoFar()
	if r.statusInExit && report.Outage != "" {
		report.Outage = geminiOutage(exitCode)
	}
	if report.Hopeless != "" || report.Capped {
		report.Outage = ""
	}
	if report.Outage != Limit && !report.Overage {
		report.Reset = time.Time{}
	}
	return report
}

// say keeps the end of a text as the last words.
func (r *Reader) say(text string) {
	r.report.LastWords = strings.Clone(strings.ToValidUTF8(text[max(0, len(text)-maxWords):], ""))
}

// outageOf judges the HTTP status of an error, which is 0 if there was none.
func outageOf(status int) Outage {
	switch {
	case status == 401, status == 403:
		return Login
	case status == 402, status == 429:
		return Limit
	case status >= 500:
		return Overload
	}
	return Unexplained
}
