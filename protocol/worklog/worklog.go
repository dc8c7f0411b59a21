// Package worklog keeps the output and the cost of headless work, in the worker's own queue.
package worklog

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/queue"
)

const (
	logsDir = "logs"
	// ChecksDir, in the root's queue, has the logs of the project's check.
	ChecksDir = "checks"
	// maxLog bounds a log. One earlier part is kept beside it, with ".1" added.
	maxLog = 2 << 20
)

// Usage is what a client said that some work cost.
type Usage struct {
	InputTokens  int64   `json:"input_tokens,omitempty"`
	OutputTokens int64   `json:"output_tokens,omitempty"`
	CostUSD      float64 `json:"cost_usd,omitempty"`
}

// Add adds another's figures.
func (u *Usage) Add(more Usage) {
	u.InputTokens += more.InputTokens
	u.OutputTokens += more.OutputTokens
	u.CostUSD += more.CostUSD
}

// A Receipt says where the output for one handoff went, and what all its tries cost.
// The first handoff of a batch bears the cost of the batch.
type Receipt struct {
	Log string `json:"log"`
	Usage
}

func logFile(id, extension string) string {
	if !protocol.IsID(id) || path.Base(id) != id {
		id = protocol.Digest(id)
	}
	return path.Join(logsDir, id+extension)
}

// ReceiptOf returns the receipt for a handoff's id. Without one, Log is "".
func ReceiptOf(q *queue.Queue, id string) (r Receipt) {
	if _, err := q.Dir.ReadJSON(logFile(id, ".json"), protocol.MaxConfig, &r); err != nil {
		return Receipt{}
	}
	r.Log = q.Dir.Path(path.Join(logsDir, path.Base(r.Log)))
	return r
}

// A Log takes the output of the commands that do one piece of work.
type Log struct {
	q    *queue.Queue
	name string
	id   string

	mutex   sync.Mutex
	blanker protocol.Blanker
	file    *os.File
	size    int64
	err     error
}

// Open goes on with the log of some work, or starts it.
func Open(q *queue.Queue, w *queue.Work, secrets protocol.Secrets) (*Log, error) {
	l := &Log{q: q, id: w.Items[0].Get(protocol.ID)}
	l.blanker = protocol.Blanker{Secrets: secrets, To: (*rotating)(l)}
	l.name = logFile(l.id, ".log")
	for _, item := range w.Items {
		if err := l.charge(item.Get(protocol.ID), Usage{}); err != nil {
			return nil, err
		}
	}
	return l, l.open()
}

func (l *Log) charge(id string, usage Usage) error {
	r := ReceiptOf(l.q, id)
	r.Log = path.Base(l.name)
	r.Add(usage)
	data, _ := json.Marshal(r) // plain fields
	return l.q.Dir.WriteUnsynced(logFile(id, ".json"), data)
}

func (l *Log) open() (err error) {
	l.size = 0
	if info, err := l.q.Dir.Stat(l.name); err == nil {
		l.size = info.Size()
	}
	l.file, err = l.q.Dir.OpenFile(l.name, os.O_WRONLY|os.O_APPEND|os.O_CREATE)
	return err
}

// Write never fails, since a broken pipe would fail the work. Close tells.
func (l *Log) Write(data []byte) (int, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.blanker.Write(data)
}

// A rotating is a Log as its blanker writes to it.
type rotating Log

func (l *rotating) Write(data []byte) (int, error) {
	if l.err == nil && l.size+int64(len(data)) > maxLog {
		l.err = errors.Join(l.file.Close(), l.q.Dir.Rename(l.name, l.name+".1"), (*Log)(l).open())
	}
	if l.err == nil {
		_, l.err = l.file.Write(data)
		l.size += int64(len(data))
	}
	return len(data), nil
}

// Close ends one try, and adds its cost to the receipt.
func (l *Log) Close(usage Usage) error {
	_ = l.blanker.Flush() // a failure is in l.err
	err := cmp.Or(l.err, l.file.Close())
	if usage == (Usage{}) {
		return err
	}
	return errors.Join(err, l.charge(l.id, usage))
}

// Old returns the logs of work and of checks that were last written before some time,
// but for those whose paths are given. Receipts stay, as the tasks' records do.
func Old(q *queue.Queue, before time.Time, keep []string) (files []string, err error) {
	wanted := map[string]bool{}
	for _, log := range keep {
		wanted[path.Base(log)] = true
	}
	for _, dir := range []string{logsDir, ChecksDir} {
		names, failed := q.Dir.List(dir)
		err = cmp.Or(err, failed)
		for _, name := range names {
			log, written := strings.TrimSuffix(name, ".1"), q.Dir.Modified(path.Join(dir, name))
			if path.Ext(log) == ".log" && !wanted[log] && !written.IsZero() && written.Before(before) {
				files = append(files, path.Join(dir, name))
			}
		}
	}
	return files, err
}
