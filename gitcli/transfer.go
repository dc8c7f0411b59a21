package gitcli

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
)

// A Transfer copies objects from one repository to another. It moves no ref, and links no
// file, so that neither repository can harm the other afterwards.
type Transfer struct {
	From, To Repo
	Wanted   []string // these objects, and all that they lead to,
	Except   []string // but for what these lead to, which To has already
	// Partial passes over what From, a partial clone, has never fetched.
	Partial bool
	// Distrust has each object checked, and the pack limited to MaxPack.
	Distrust bool
}

// MaxPack is the most that a Transfer takes from a repository that it distrusts, in bytes.
const MaxPack = 1 << 30

// ErrUnpackable means that the sending repository lacks an object, or cannot read it.
var ErrUnpackable = errors.New("its objects cannot be read")

// fewObjects is git's own limit, below which objects are stored loose. A pack for each
// small transfer would slow every later git down.
const fewObjects = 100

// Run makes the copy.
func (t Transfer) Run() error {
	args := []string{"pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset", "--window=0"}
	if t.Partial {
		args = append(args, "--missing=allow-promisor")
	}
	revisions := strings.Join(slices.Concat(t.Wanted, []string{"--not"}, t.Except), "\n")
	var complaint bytes.Buffer
	sender := t.From.Command(args...)
	sender.Stdin, sender.Stderr = strings.NewReader(revisions+"\n"), &complaint
	pack, err := sender.StdoutPipe()
	if err != nil {
		return err
	}
	if err := sender.Start(); err != nil {
		return err
	}
	refused := t.receive(bufio.NewReader(pack))
	pack.Close() // a sender whose pack was refused halfway ends by SIGPIPE
	err = sender.Wait()
	exit, failed := errors.AsType[*exec.ExitError](err)
	if !failed || exit.Sys().(syscall.WaitStatus).Signal() == syscall.SIGPIPE {
		return cmp.Or(refused, err)
	}
	// The receiver has then only found that the pack ends too soon.
	err = &Error{args[0], exit.ExitCode(), strings.TrimSpace(complaint.String())}
	if GaveUp(err) {
		return fmt.Errorf("%w: %s", ErrUnpackable, strings.TrimSpace(complaint.String()))
	}
	return err
}

func (t Transfer) receive(pack *bufio.Reader) error {
	header, err := pack.Peek(12) // "PACK", the version and the number of objects
	if err != nil {
		return err
	}
	args := []string{"unpack-objects", "-q"}
	if binary.BigEndian.Uint32(header[8:]) >= fewObjects {
		args = []string{"index-pack", "--stdin"}
	}
	if t.Distrust {
		args = append(args, "--strict", fmt.Sprint("--max-input-size=", MaxPack))
	}
	// A power cut could leave an object that has its name empty, and git never writes that again.
	_, err = t.To.With("-c", "core.fsync=objects").Feed(pack, args...)
	return err
}
