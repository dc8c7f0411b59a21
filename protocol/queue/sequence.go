package queue

import (
	"os"
	"strings"
	"time"

	"swarmbox/protocol"
)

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
