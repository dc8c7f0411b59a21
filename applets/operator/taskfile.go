package operator

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"swarmbox/applets/internal/cli"
	"swarmbox/protocol"
	"swarmbox/protocol/task"
)

// readText reads a file that a person wrote, or stdin for "-".
func readText(env *cli.Env, path string) (string, error) {
	source := env.Stdin
	if path != "-" {
		file, err := os.Open(env.Abs(path))
		if err != nil {
			return "", err
		}
		defer file.Close()
		source = file
	}
	data, err := io.ReadAll(io.LimitReader(source, protocol.MaxHandoff+1))
	switch {
	case errors.Is(err, syscall.EISDIR):
		return "", fmt.Errorf("%s is a folder; name the files in it, as with %s", path, filepath.Join(path, "*"))
	case err != nil:
		return "", err
	case len(data) > protocol.MaxHandoff:
		return "", fmt.Errorf("%s is larger than the limit of 1 MiB; "+
			"commit it, and send a short text that names it", path)
	case !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0:
		return "", fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", path)
	}
	return protocol.UnixLines(string(data)), nil
}

// describe makes a text the body of a note, and its first line the message.
func describe(draft *protocol.Draft, text, source string) error {
	first, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	if first == "" {
		return fmt.Errorf("%s is empty; nothing was sent", source)
	}
	draft.Text = text
	draft.Message = cli.Clip(protocol.Printable(first), protocol.MaxText)
	return nil
}

// taskFiles makes a task of each file, named after it.
func (s *sender) taskFiles(files []string, common protocol.Draft) (drafts []*protocol.Draft, err error) {
	named := map[string]string{}
	for _, file := range files {
		draft := common
		base := filepath.Base(file)
		name := strings.TrimSpace(cmp.Or(strings.TrimSuffix(base, filepath.Ext(base)), base))
		if err := protocol.CheckLine(name, protocol.MaxText); err != nil {
			return nil, nothingSent(fmt.Sprintf("The name of %s %v.", protocol.Quote(file), err))
		}
		if other, taken := named[name]; taken {
			const format = "%s and %s would both be the task %s; rename one."
			return nil, nothingSent(fmt.Sprintf(format, other, file, protocol.Quote(name)))
		}
		named[name] = file
		draft.Task = name
		drafts = append(drafts, &draft)
	}
	for _, draft := range drafts {
		if err := s.readTask(draft, named[draft.Task], named); err != nil {
			return nil, err
		}
	}
	return drafts, nil
}

// strayAfter finds what may be meant as a prerequisite: below a title, in front matter,
// in bold, or in a list.
const strayAfter = `(?im)^[\s\pP\pS]*after[\s\pP]*[:：][\s\pP\pS]*([^,\n]*[^\s\pP\pS])`

// maxStrays bounds the looking up, for a long text.
const maxStrays = 20

// readTask fills a draft from a file, whose first line may name prerequisites. others
// are the files of the tasks that are sent with it, by name.
func (s *sender) readTask(draft *protocol.Draft, file string, others map[string]string) error {
	text, err := readText(s.env, file)
	if err != nil {
		return err
	}
	first, rest, _ := strings.Cut(strings.TrimSpace(text), "\n")
	key, list, _ := strings.Cut(first, ":")
	if names := taskList(list); names != nil && draft.Task != "" && strings.EqualFold(strings.TrimSpace(key), "after") {
		draft.After = append(slices.Clip(draft.After), names...)
		text = strings.TrimLeft(rest, "\n")
	}
	// "After:" is common in prose, so only the name of a task gives it away.
	for _, match := range regexp.MustCompile(strayAfter).FindAllStringSubmatch(text, maxStrays) {
		name := match[1]
		known, _ := task.Find(s.proj, name) // the desk reports a record that cannot be read
		if (known != nil || others[name] != "") && !slices.Contains(draft.After, name) {
			return nothingSent(fmt.Sprintf("%s seems to come after %s, but only its very first line can say so. "+
				"Name all its prerequisites there: after: A, B", file, protocol.Quote(name)))
		}
	}
	return describe(draft, text, file)
}

// taskList reads names that are separated by commas.
func taskList(list string) (names []string) {
	for name := range strings.SplitSeq(list, ",") {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	return names
}
