package landing

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/worklog"
)

// A check's log keeps the start of its output and the end, and the newest logs stay.
const (
	logStart  = 256 << 10
	logEnd    = 256 << 10
	mostLogs  = 500
	tailBytes = 3000
)

// A checkLog writes the start as it comes, and the end when it is closed.
type checkLog struct {
	file *os.File
	size int64  // of all the output
	end  []byte // at least the last logEnd bytes of it
	err  error
}

func newLog(root string) (*checkLog, error) {
	dir := queue.Path(root, worklog.ChecksDir)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	old, err := os.ReadDir(dir)
	for _, entry := range old[:max(0, len(old)+1-mostLogs)] {
		err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
	}
	if err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(dir, time.Now().UTC().Format("20060102T150405.000000Z.log")))
	return &checkLog{file: file}, err
}

// Write never fails, since a broken pipe would turn the check red.
func (l *checkLog) Write(data []byte) (int, error) {
	if room := logStart - l.size; room > 0 {
		_, err := l.file.Write(data[:min(int64(len(data)), room)])
		l.err = cmp.Or(l.err, err)
	}
	l.size += int64(len(data))
	if len(l.end) > 2*logEnd {
		l.end = slices.Delete(l.end, 0, len(l.end)-logEnd)
	}
	l.end = append(l.end, data...)
	return len(data), nil
}

func (l *checkLog) close() error {
	unwritten := max(0, l.size-logStart)
	end := l.end[int64(len(l.end))-min(unwritten, logEnd):]
	if unwritten > logEnd {
		end = append(fmt.Appendf(nil, "\n[%d bytes are left out]\n", unwritten-logEnd), end...)
	}
	_, err := l.file.Write(end)
	return errors.Join(l.err, err, l.file.Close())
}

// tail returns the last lines, as plain text.
func (l *checkLog) tail() string {
	text := string(l.end[max(0, len(l.end)-tailBytes):])
	if _, whole, _ := strings.Cut(text, "\n"); l.size > tailBytes && strings.TrimSpace(whole) != "" {
		text = whole
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\t", "    ").Replace(protocol.Uncoloured(text))
	return protocol.PrintableLines(strings.TrimRight(text, " \n"))
}
