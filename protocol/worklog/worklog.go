// Package worklog keeps the output and the cost of headless work, in the worker's own queue.
package worklog

import (
	"cmp"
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

func logFile(id, extension string) string {
	if !protocol.IsID(id) || path.Base(id) != id {
		id = protocol.Digest(id)
	}
	return path.Join(logsDir, id+extension)
}

// A Log takes the output of the commands that do one piece of work.
type Log struct {
	q      *queue.Queue
	name   string
	id     string
	worker string

	mutex   sync.Mutex
	blanker protocol.Blanker
	file    *os.File
	size    int64
	err     error
}

// Open goes on with the log of some work, or starts it.
func Open(q *queue.Queue, w *queue.Work, secrets protocol.Secrets) (*Log, error) {
	l := &Log{q: q, id: w.Items[0].Get(protocol.ID), worker: w.Role}
	l.blanker = protocol.Blanker{Secrets: secrets, To: (*rotating)(l)}
	l.name = logFile(l.id, ".log")
	for _, item := range w.Items {
		id := item.Get(protocol.ID)
		if err := l.store(id, ReceiptOf(q, id)); err != nil {
			return nil, err
		}
	}
	return l, l.open()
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

// Close ends one try.
func (l *Log) Close() error {
	_ = l.blanker.Flush() // a failure is in l.err
	return errors.Join(l.err, l.file.Close())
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
