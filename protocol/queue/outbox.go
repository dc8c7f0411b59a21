package queue

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"swarmbox/protocol"
	"swarmbox/protocol/safedir"
)

// A receipt is outbox/tmp/<the draft's key>.<the handoff's name>.receipt, and
// holds the draft's path, a NUL and when its inode changed. It is there from before the
// handoff is queued until after the draft is deleted.
const receiptExtension = ".receipt"

// An Outbox is a worktree's outbox with its lock held.
type Outbox struct {
	*Queue
	lock    *safedir.Lock
	draft   *DraftFile
	receipt string
	// Queued is the path at which the draft is queued, by Send or by an earlier
	// call that did not get as far as Finish.
	Queued string
	// Served is false if no daemon answered the doorbell; one may still be there.
	Served bool
}

// LockOutbox waits for the outbox's lock, to send the given draft. The error is
// fs.ErrNotExist if another call sent and deleted it meanwhile.
func (q *Queue) LockOutbox(draft *DraftFile) (*Outbox, error) {
	lock, err := q.Dir.Lock(sequenceFile)
	if err != nil {
		return nil, err
	}
	out := &Outbox{Queue: q, lock: lock, draft: draft}
	if draft.key != "" {
		_, err = os.Lstat(draft.Path)
	}
	if err == nil {
		err = out.recover()
	}
	if err != nil {
		out.Unlock()
		return nil, err
	}
	return out, nil
}

// Unlock releases the outbox. The queue stays open.
func (out *Outbox) Unlock() { out.lock.Close() }

// recover deals with what killed senders left in outbox/tmp.
func (out *Outbox) recover() error {
	names, err := out.Dir.List(outboxTmpDir)
	if err != nil {
		return err
	}
	for _, name := range names {
		file := path.Join(outboxTmpDir, name)
		stem, isReceipt := strings.CutSuffix(name, receiptExtension)
		if !isReceipt {
			if out.abandoned(file) {
				_ = out.Dir.Remove(file) // a leftover does no harm
			}
			continue
		}
		key, handoff, _ := strings.Cut(stem, ".")
		queued, err := out.wasQueued(handoff)
		switch {
		case err != nil:
			return err
		case queued && key == out.draft.key && !out.outlived(file, key):
			out.receipt = file
			out.Queued = out.Dir.Path(path.Join(OutboxDir, handoff))
			// The earlier call may have died before its sync.
			if err := out.Dir.Sync(OutboxDir); err != nil {
				return err
			}
		case !queued || out.outlived(file, key):
			_ = out.Dir.Remove(file)
		}
	}
	return nil
}

// sendTmp is the one file that a sender writes at a time.
const sendTmp = outboxTmpDir + "/send" + protocol.Extension + safedir.TmpExtension

// abandoned reports whether a file in outbox/tmp may be removed. Another program, which knows
// nothing of our lock, is given an hour to finish writing one.
func (out *Outbox) abandoned(file string) bool {
	info, err := out.Dir.Stat(file)
	return file == sendTmp || err == nil && strings.HasSuffix(file, safedir.TmpExtension) &&
		time.Since(info.ModTime()) > time.Hour
}

// outlived reports whether a receipt's draft is gone or has been written anew.
func (out *Outbox) outlived(receipt, key string) bool {
	data, _, _ := out.Dir.Read(receipt, MaxCopy) // a power cut may have emptied it
	path, changed, _ := strings.Cut(string(data), "\x00")
	switch {
	case key == out.draft.key:
		return changed != "" && changed != out.draft.changed && path == out.draft.Path
	case path == "":
		return false
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return err == nil || errors.Is(err, fs.ErrNotExist)
	}
	draft, err := ReadDraft(path)
	return err == nil && draft.key != key
}

// Send queues a valid draft, durably. If it hands on work, that is marked so, and the
// handoff joins its Sent.
func (out *Outbox) Send(sender string, draft *protocol.Draft, handsOn *Work, now time.Time) error {
	name, h, seq, err := out.compose(sender, draft, now)
	if err != nil {
		return err
	}
	data := h.Bytes()
	if len(data) > protocol.MaxHandoff {
		return fmt.Errorf("the handoff would have %d bytes, and the limit is 1 MiB; "+
			"put the text in a file in the repository and refer to that", len(data))
	}
	err = out.Dir.Write(sendTmp, data, 0)
	if err == nil {
		err = out.record(sender, name, seq, handsOn)
	}
	file := path.Join(OutboxDir, name)
	if err == nil {
		err = out.Dir.Rename(sendTmp, file)
	}
	if err != nil {
		_ = out.recover() // the first error is the one to report
		return err
	}
	out.Queued = out.Dir.Path(file)
	if handsOn != nil {
		handsOn.Sent = append(handsOn.Sent, &Item{Handoff: h, Path: out.Queued, File: file})
	}
	out.Served = out.Dir.Ring(DaemonBell)
	if err := out.Dir.Sync(OutboxDir); err != nil {
		return fmt.Errorf("%w\nThe handoff is in the outbox, but may not survive a power cut. "+
			"Sending the same draft file again is safe", err)
	}
	return nil
}

// record writes the counter, the receipt and the forward mark, before the handoff is queued.
// The last two count only once a handoff of that name exists.
func (out *Outbox) record(sender, name string, seq protocol.Sequence, handsOn *Work) error {
	// The counter goes first, so that no later handoff can take this name and make
	// the records true, if this one is never queued.
	err := out.storeSequence(seq)
	if err == nil && out.draft.key != "" {
		out.receipt = path.Join(outboxTmpDir, out.draft.key+"."+name+receiptExtension)
		err = out.Dir.WriteUnsynced(out.receipt, []byte(out.draft.Path+"\x00"+out.draft.changed))
	}
	if err == nil && handsOn != nil {
		err = out.Dir.Touch(RoleFile(sender, forwardPrefix(handsOn)+name))
	}
	return err
}

// Finish deletes the draft, once the sender has been told that it is queued.
// The receipt goes last, and even if the draft would not: a sender that was told
// and sends it again means it.
func (out *Outbox) Finish(sender string, audited bool) error {
	var errs []error
	if audited {
		errs = append(errs, out.Dir.Remove(RoleFile(sender, auditFile)))
	}
	if out.draft.key != "" {
		if err := os.Remove(out.draft.Path); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
		errs = append(errs, out.Dir.Remove(out.receipt))
	}
	return errors.Join(errs...)
}

// compose makes the handoff with the next unused number. If the counter is lost, what
// was sent tells it again.
func (out *Outbox) compose(sender string, draft *protocol.Draft, now time.Time) (
	name string, h *protocol.Handoff, seq protocol.Sequence, err error) {
	data, _, _ := out.Dir.Read(sequenceFile, MaxCopy) // unreadable is lost
	last, trusted := protocol.ParseSequence(strings.TrimSpace(string(data)))
	if trusted {
		name, h = draft.Compose(sender, now, last.Next())
		if taken, err := out.wasQueued(name); !taken || err != nil {
			return name, h, last.Next(), err
		}
	}
	used := map[string]bool{}
	for _, dir := range sendersDirs() {
		names, err := out.Handoffs(dir)
		if err != nil {
			return "", nil, 0, err
		}
		for _, name := range names {
			n, _ := protocol.SequenceOf(name)
			last = max(last, n)
			used[protocol.IDOf(name)] = true
		}
	}
	for seq = last.Next(); ; seq = seq.Next() {
		name, h = draft.Compose(sender, now, seq)
		if !used[h.Get(protocol.ID)] {
			return name, h, seq, nil
		}
	}
}

// storeSequence writes in place, because the file is also the outbox's lock.
func (out *Outbox) storeSequence(seq protocol.Sequence) error {
	file, err := out.Dir.OpenFile(sequenceFile, os.O_WRONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	text := seq.String() + "\n"
	if _, err := file.WriteString(text); err != nil {
		return err
	}
	if err := file.Truncate(int64(len(text))); err != nil {
		return err
	}
	// A power cut must not set it back: with a clock that is set back too, an id would be used again.
	return file.Sync()
}

// A DraftFile is a draft as it was read. Its identity lets a send that was
// killed be repeated without queueing the handoff twice.
type DraftFile struct {
	Path string
	Data []byte // one byte over the limit, if it is too large
	key  string // "" for a pipe, which cannot be read again
	// changed tells it from a copy that is later put in its place, with the same times.
	changed string
}

// ReadDraft reads the draft at an absolute path.
func ReadDraft(path string) (*DraftFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return nil, err
	}
	draft, err := DraftFrom(path, file)
	// Not by its inode, which a network file system may number anew at any time.
	if err == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && !namesDescriptor(path) {
		draft.key = protocol.Digest(string(draft.Data), filepath.Base(path), strconv.FormatInt(stat.Mtim.Nano(), 10))
		draft.changed = strconv.FormatInt(stat.Ctim.Nano(), 10)
	}
	return draft, err
}

// namesDescriptor reports whether a path such as /dev/stdin only lends a file,
// which is then not ours to delete. A file in /dev/shm is one like any other.
func namesDescriptor(file string) bool {
	dir := path.Dir(file)
	return dir == "/dev" || dir == "/dev/fd" || strings.HasPrefix(dir, "/proc/") && path.Base(dir) == "fd"
}

// DraftFrom reads a draft that is no file.
func DraftFrom(name string, r io.Reader) (*DraftFile, error) {
	data, err := io.ReadAll(io.LimitReader(r, protocol.MaxDraft+1))
	return &DraftFile{Path: name, Data: data}, err
}
