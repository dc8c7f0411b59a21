package protocol

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAStampChangesOnlyItsOwnLine(t *testing.T) {
	h, err := Parse([]byte("id: 1\r\nodd line\nto: a\nrecipient_x:  y \ndequeued_at: old\ndequeued_at: older\n\nid: 2\n\n\xff"))
	if err != nil {
		t.Fatal(err)
	}
	h.Set(Recipient, "a")
	h.Stamp(DequeuedAt, time.Unix(1, 2e6))
	want := "id: 1\r\nodd line\nto: a\nrecipient: a\nrecipient_x:  y \ndequeued_at: 1970-01-01T00:00:01.002Z\n\nid: 2\n\n\xff"
	if got := string(h.Bytes()); got != want || h.Get(ID) != "1" {
		t.Errorf("got %q", got)
	}
}

func TestTimesOfAnyPrecision(t *testing.T) {
	for text, nanos := range map[string]int{"2026-06-15T14:05:31Z": 0, "2026-06-15T14:05:31.5Z": 5e8, "2026-06-15T14:05:31.123456789Z": 123456789} {
		h, _ := Parse([]byte("created_at: " + text + "\n\n"))
		if got := h.Time(CreatedAt); !got.Equal(time.Date(2026, 6, 15, 14, 5, 31, nanos, time.UTC)) {
			t.Errorf("%s: got %v", text, got)
		}
	}
}

func TestNamesFitAFileSystem(t *testing.T) {
	long := strings.Repeat("é", MaxRoleName/2)
	for _, count := range []int{1, 2, 3, MaxRoles} {
		draft := &Draft{Type: Note, Priority: "50", To: slices.Repeat([]string{long}, count)}
		name, h := draft.Compose(long, time.Unix(0, 0), 7)
		for _, name := range []string{name, Suffixed(name, "_for_"+long)} {
			if len(name) > maxName || IDOf(name) != h.Get(ID) || Printable(name) != name || !strings.HasSuffix(name, Extension) {
				t.Errorf("%d recipients: %q", count, name)
			}
		}
	}
}

func FuzzHandoff(f *testing.F) {
	f.Add([]byte("id: 1\nfrom: a\nto: b,c\ntype: note\ntask: t\ncovers: \"a,b\",c\n\nbody\n"))
	f.Add([]byte("\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		h, err := Parse(data)
		if err != nil {
			return
		}
		if !bytes.Equal(h.Bytes(), data) {
			t.Fatalf("reads back as %q", h.Bytes())
		}
		tasks, body := h.Tasks(), h.Body
		h.Set(Recipient, "r")
		again, err := Parse(h.Bytes())
		if err != nil || again.Get(Recipient) != "r" || !bytes.Equal(again.Body, body) || !slices.Equal(again.Tasks(), tasks) {
			t.Fatalf("stamped, it is %q (%v)", h.Bytes(), err)
		}
	})
}

func FuzzFileName(f *testing.F) {
	f.Add("00_20260615T140531Z_000042_from_architect_to_coder.handoff")
	f.Fuzz(func(t *testing.T, name string) {
		if id := IDOf(name); id != "" && !strings.Contains(name, "_"+id+"_to_") {
			t.Fatalf("id %q", id)
		}
		if other := Suffixed(name, "_2"); len(other) > maxName || !strings.HasSuffix(other, "_2"+Extension) {
			t.Fatalf("suffixed, it is %q", other)
		}
	})
}
