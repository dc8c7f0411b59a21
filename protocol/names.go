package protocol

import (
	"cmp"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"
)

const (
	// Extension ends the name of every handoff file.
	Extension = ".handoff"
	// batchPrefix starts the name of every batch's folder.
	batchPrefix = "batch_"
	// DefaultPriority is the priority of ordinary work.
	DefaultPriority = "50"

	// maxName leaves room, in a file system's 255 bytes, for the queue's
	// records that carry a handoff's name within their own.
	maxName = 230

	compactTime = "20060102T150405Z"
)

// A Sequence is the value of a worktree's counter.
type Sequence int

// Next wraps from 999999 to 1, so that a counter never reads as unused again.
func (s Sequence) Next() Sequence { return s%999999 + 1 }

func (s Sequence) String() string { return fmt.Sprintf("%06d", int(s)) }

// ParseSequence reads a counter that has been used.
func ParseSequence(text string) (Sequence, bool) {
	if len(text) != 6 || !isDigits(text) {
		return 0, false
	}
	n, _ := strconv.Atoi(text)
	return Sequence(n), n > 0
}

// SequenceOf returns the counter's value in a handoff file's name.
func SequenceOf(name string) (Sequence, bool) {
	parts := strings.SplitN(name, "_", 5)
	if len(parts) < 5 || parts[3] != "from" {
		return 0, false
	}
	return ParseSequence(parts[2])
}

// IDOf returns the id that a file's name spells out, or "" for a name of
// another form. The header is what counts; this only says where to look first.
func IDOf(name string) string {
	if _, ok := SequenceOf(name); !ok {
		return ""
	}
	_, rest, _ := strings.Cut(name, "_")
	id, _, found := strings.Cut(rest, "_to_")
	if !found {
		return ""
	}
	return id
}

// IsID reports whether s has the form of the ids that file names spell out.
func IsID(s string) bool {
	_, ok := SequenceOf(DefaultPriority + "_" + s)
	return ok
}

func newID(now time.Time, seq Sequence, sender string) string {
	return now.UTC().Format(compactTime) + "_" + seq.String() + "_from_" + sender
}

func fileName(priority, id string, to []string) string {
	name := priority + "_" + id + "_to_" + to[0]
	for i := 1; i < len(to); i++ {
		fitsWhole := len(name)+len("_"+strings.Join(to[i:], "_")+Extension) <= maxName
		if !fitsWhole && len(name)+len("_"+to[i]+"_and_999_more"+Extension) > maxName {
			return name + "_and_" + strconv.Itoa(len(to)-i) + "_more" + Extension
		}
		name += "_" + to[i]
	}
	return name + Extension
}

// Suffixed returns a file's name with a suffix before the extension, shortened
// if need be. It sorts beside the original.
func Suffixed(name, suffix string) string {
	stem := strings.TrimSuffix(name, Extension)
	if room := maxName - len(suffix+Extension); len(stem) > room {
		stem = strings.ToValidUTF8(stem[:room], "")
	}
	return stem + suffix + Extension
}

// ReworkSuffix ends the name of a copy that has come back to a role.
const ReworkSuffix = ".rework"

// laterSuffix ends the name of work that was put behind the role's other mail.
const laterSuffix = ".later"

// IsLater reports whether a name has the laterSuffix.
func IsLater(name string) bool { return strings.HasSuffix(name, laterSuffix+Extension) }

// LaterName returns the name of a file that is put behind the rest now.
func LaterName(name string, now time.Time) string {
	if !PutBehindAt(name).IsZero() {
		name = strings.TrimSuffix(name, laterSuffix+Extension)
		name = strings.TrimSuffix(name, path.Ext(name))
	}
	return Suffixed(name, "."+strconv.FormatInt(now.UnixMilli(), 10)+laterSuffix)
}

// PutBehindAt returns the time in a LaterName, and zero for any other name.
func PutBehindAt(name string) time.Time {
	stem, isLater := strings.CutSuffix(name, laterSuffix+Extension)
	millis, err := strconv.ParseInt(strings.TrimPrefix(path.Ext(stem), "."), 10, 64)
	if !isLater || err != nil {
		return time.Time{}
	}
	return time.UnixMilli(millis)
}

// CompareUrgency orders the names in an inbox: by priority, then work that has
// come back, then by age. What was put behind the rest comes last, in its turn.
func CompareUrgency(a, b string) int {
	aBack, bBack := strings.HasSuffix(a, ReworkSuffix+Extension), strings.HasSuffix(b, ReworkSuffix+Extension)
	switch {
	case IsLater(a) && IsLater(b):
		return cmp.Or(PutBehindAt(a).Compare(PutBehindAt(b)), strings.Compare(a, b))
	case IsLater(a):
		return 1
	case IsLater(b):
		return -1
	case aBack == bBack || !strings.HasPrefix(b, a[:min(len(a), len(DefaultPriority))]):
		return strings.Compare(a, b)
	case aBack:
		return -1
	}
	return 1
}

// BatchName names the nth batch accepted within one second.
func BatchName(now time.Time, n int) string {
	return batchPrefix + now.UTC().Format(compactTime) + "_" + Sequence(n).String()
}

// IsBatch reports whether a name in an inbox is that of a batch's folder.
func IsBatch(name string) bool {
	return strings.HasPrefix(name, batchPrefix) && !strings.HasSuffix(name, Extension)
}

// IsPriority reports whether s is two digits.
func IsPriority(s string) bool { return len(s) == 2 && isDigits(s) }

// IsAbbreviation reports whether s is a commit as handoffs write it.
func IsAbbreviation(s string) bool {
	return len(s) == AbbreviationLength && strings.Trim(s, "0123456789abcdefABCDEF") == ""
}

// IsCommitID reports whether s has the form of a commit's full id.
func IsCommitID(s string) bool { return len(s) >= 40 && strings.Trim(s, "0123456789abcdef") == "" }

// Short returns a commit's id as handoffs write it.
func Short(commit string) string { return commit[:min(len(commit), AbbreviationLength)] }

// AbbreviationLength is the number of hexadecimal digits that name a commit.
const AbbreviationLength = 10

func isDigits(s string) bool { return strings.Trim(s, "0123456789") == "" }

// A role is an address. Under `land` it may have several workers, which share its
// queue and each have an agent. The first has the role's name, and the others are
// named like coder@2.

// WorkerName names a role's nth worker, counting from 1.
func WorkerName(role string, n int) string {
	if n == 1 {
		return role
	}
	return role + "@" + strconv.Itoa(n)
}

// SplitWorker undoes WorkerName.
func SplitWorker(name string) (role string, n int) {
	role, number, _ := strings.Cut(name, "@")
	if n, err := strconv.Atoi(number); err == nil && n > 1 {
		return role, n
	}
	return name, 1
}

// RoleOf returns the role that a worker plays.
func RoleOf(worker string) string {
	role, _ := SplitWorker(worker)
	return role
}
