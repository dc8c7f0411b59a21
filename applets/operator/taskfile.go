package operator

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"swarmbox/applets/internal/cli"
	"swarmbox/protocol"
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
	case err != nil:
		return "", err
	case len(data) > protocol.MaxHandoff:
		return "", fmt.Errorf("%s is larger than the limit of 1 MiB; commit it, and send a short text that names it", path)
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
			return nil, nothingSent(fmt.Sprintf("%s and %s would both be the task %s; rename one.", other, file, protocol.Quote(name)))
		}
		named[name] = file
		draft.Task = name
		text, err := readText(s.env, file)
		if err != nil {
			return nil, err
		}
		first, rest, _ := strings.Cut(strings.TrimSpace(text), "\n")
		if key, list, ok := strings.Cut(first, ":"); ok && strings.EqualFold(strings.TrimSpace(key), "after") {
			draft.After = append(slices.Clip(draft.After), taskList(list)...)
			text = strings.TrimLeft(rest, "\n")
		}
		if err := describe(&draft, text, file); err != nil {
			return nil, err
		}
		drafts = append(drafts, &draft)
	}
	return drafts, nil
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
