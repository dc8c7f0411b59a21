// Package operator holds the commands with which a person steers a swarm: send, answer,
// approve, retry, cancel, doctor and prune. All work with the daemon down.
package operator

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"swarmbox/applets/internal/agent"
	"swarmbox/applets/internal/cli"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/backlog"
	"swarmbox/protocol/config"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/desk"
	"swarmbox/protocol/project"
)

// Send is `swarmbox send`.
func Send(env *cli.Env) error {
	flags := env.Flags()
	s := &sender{env: env, flags: flags}
	for _, name := range []string{"to", "task", "after", "message", "file", "commit", "each"} {
		flags.String(name, "", "")
	}
	flags.String("priority", protocol.DefaultPriority, "")
	for _, name := range []string{"mend", "again", "dry-run", "json"} {
		flags.Bool(name, false, "")
	}
	files, err := flags.Operands(0, math.MaxInt)
	if err != nil {
		return err
	}
	isMissing := func(name string) bool { return !flags.Given(name) }
	sources := slices.DeleteFunc([]string{"message", "file", "commit", "each"}, isMissing)
	switch {
	case len(sources)+min(len(files), 1) != 1:
		return cli.Usagef("give files of tasks, or one of --each, --message, --file and --commit")
	case (len(files) > 0 || flags.Given("each")) && flags.Given("task"):
		return cli.Usagef("each file or item names its own task; to choose the name, use --task with --file")
	}
	if s.proj, err = env.WholeProject(""); err != nil {
		return err
	}
	common, err := s.common(len(files) > 0 || flags.Given("each") || flags.Given("task"))
	if err != nil {
		return err
	}
	items, err := s.read(files, &common)
	if err != nil {
		return err
	}
	if len(s.problems) > 0 {
		return nothingSent(s.problems...)
	}
	d, err := desk.Open(s.proj, desk.Person, env.Now)
	if err != nil {
		return err
	}
	backlog.Link(items, d.Has)
	orders, err := d.Plan(s.orders(items, common))
	if err == nil {
		err = s.post(d, orders)
	}
	d.Close()
	// Only now is the desk free: a pager may be slow to read this, and the daemon must not wait for it.
	return errors.Join(s.report(), err)
}

// A sender is one call of `swarmbox send`.
type sender struct {
	env      *cli.Env
	flags    cli.Flags
	proj     *project.Project
	problems []string // with the options
	notes    []string // what became of each file or item
	paths    []string // of the handoffs that were queued
}

func (s *sender) option(name string) string { return s.flags.Lookup(name).Value.String() }

func (s *sender) isOn(name string) bool { return s.option(name) == "true" }

func (s *sender) set(draft *protocol.Draft, name protocol.Header, value string) {
	s.problems = append(s.problems, draft.Set(name, strings.TrimSpace(value), s.proj.Roles.Addresses())...)
}

// common returns what the options say of all that is sent.
func (s *sender) common(isTask bool) (draft protocol.Draft, err error) {
	to := s.option("to")
	if !s.flags.Given("to") {
		if to, err = firstRole(s.proj); err != nil {
			return draft, err
		}
	}
	draft = protocol.Draft{Type: protocol.Note, Mend: s.isOn("mend")}
	for name := range strings.SplitSeq(s.option("after"), ",") {
		if name = strings.TrimSpace(name); name != "" {
			draft.After = append(draft.After, name)
		}
	}
	if draft.Mend && (!s.proj.Lands() || !isTask) {
		s.problems = append(s.problems, "--mend is for a task, and needs the setting `land`.")
	}
	if s.flags.Given("after") && (draft.After == nil || !isTask) {
		s.problems = append(s.problems, "--after takes the names of tasks, and needs a --task of its own.")
	}
	s.set(&draft, protocol.To, to)
	s.set(&draft, protocol.Priority, s.option("priority"))
	if s.flags.Given("task") {
		s.set(&draft, protocol.Task, s.option("task"))
	}
	return draft, nil
}

func nothingSent(problems ...string) error {
	return &protocol.Refusal{Token: protocol.HandoffInvalid, Problem: "nothing was sent",
		Repair: "- " + strings.Join(problems, "\n- ")}
}

// read returns what is to be sent. A commit or a one-line note goes into the draft itself.
func (s *sender) read(files []string, draft *protocol.Draft) (items []*backlog.Item, err error) {
	it := &backlog.Item{}
	switch message := s.option("message"); {
	case len(files) > 0:
		for _, file := range files {
			items = append(items, s.readFile(file))
		}
		return items, nil
	case s.flags.Given("each"):
		text, err := readUpTo(s.env, s.option("each"), maxList, "split it, or leave out what is done")
		if err != nil {
			return nil, err
		}
		if items, err = backlog.Each(s.option("each"), text); err != nil {
			return nil, fmt.Errorf("%s: %w", s.option("each"), err)
		}
		if items == nil {
			s.notes = append(s.notes, "The list is empty.")
		}
		return items, nil
	case s.flags.Given("commit"):
		err = attachCommit(s.env, s.proj, draft, s.option("commit"))
	case s.flags.Given("file"):
		if it.Text, err = readText(s.env, s.option("file")); draft.Task != "" {
			it = backlog.File(s.option("file"), it.Text)
		}
		if err == nil && strings.TrimSpace(it.Text) == "" {
			err = fmt.Errorf("%s is empty; nothing was sent", s.option("file"))
		}
		it.Source, it.State, it.Fault = "", backlog.Open, nil // with --task, nothing is skipped
	case s.flags.Given("task") && utf8.ValidString(message) && strings.TrimSpace(message) != "":
		it.Text = protocol.UnixLines(message)
	default:
		before := len(s.problems)
		s.set(draft, protocol.Message, message)
		if len(s.problems) > before {
			s.problems[before] += " For a longer text, use --file."
		}
	}
	it.Name = draft.Task
	return []*backlog.Item{it}, err
}

func (s *sender) readFile(file string) *backlog.Item {
	text, err := readText(s.env, file)
	it := backlog.File(file, text)
	if err != nil {
		it.Fault = err
	} else if backlog.IsList(file, text) {
		it.Fault = fmt.Errorf("it is a list; make a task of each item with `swarmbox send --each %s`, "+
			"or one of it all with `swarmbox send --task NAME --file %[1]s`", config.ShellWord(file))
	}
	return it
}

// orders makes an order of each open item, and notes the others.
func (s *sender) orders(items []*backlog.Item, common protocol.Draft) (orders []*desk.Order) {
	for _, it := range items {
		if it.State != backlog.Open {
			s.note("Skipped", it.Name, it.Source, "it is "+string(it.State))
			continue
		}
		o := &desk.Order{Draft: common, Source: it.Source, Refusal: it.Fault, Again: s.isOn("again")}
		o.MayRemark = s.flags.Given("to") && s.flags.Given("message") && !s.flags.Given("after")
		o.Task, o.Text, o.After = it.Name, it.Text, slices.Concat(common.After, it.After)
		switch first, _, _ := strings.Cut(strings.TrimSpace(it.Text), "\n"); {
		case len(it.Text) > protocol.MaxHandoff:
			o.Refusal = errors.New("it is larger than the limit of 1 MiB")
		case first != "":
			o.Message = cli.Clip(protocol.Printable(first), protocol.MaxText)
		case it.Source != "":
			o.Refusal = cmp.Or(o.Refusal, fmt.Errorf("%s is empty", it.Source))
		}
		orders = append(orders, o)
	}
	return orders
}

// post carries out the desk's plan. A refusal stops only its own order.
func (s *sender) post(d *desk.Desk, orders []*desk.Order) error {
	refused := 0
	for _, o := range orders {
		verb, detail := "Sent", ""
		if o.After != nil {
			detail = "after " + strings.Join(o.After, ", ")
		}
		switch {
		case o.Refusal != nil:
			verb, detail = "Refused", o.Refusal.Error()
			refused++
		case o.Skipped != "":
			verb, detail = "Skipped", "it was sent before, and is "+string(o.Skipped)
		case s.isOn("dry-run") && o.Replaces:
			verb = "Would replace"
		case s.isOn("dry-run"):
			verb = "Would send"
		default:
			path, err := d.Send(o)
			if err != nil {
				return err
			}
			if s.paths = append(s.paths, path); o.Replaces {
				verb = "Replaced"
			}
		}
		if o.Action == protocol.Remark {
			verb += " a note on"
		}
		if o.Task != "" || verb != "Sent" {
			s.note(verb, o.Task, o.Source, detail)
		}
	}
	if refused > 0 {
		return fmt.Errorf("%d refused, %d sent", refused, len(s.paths))
	}
	return nil
}

func (s *sender) note(verb, name, source, detail string) {
	if name != "" {
		verb += " " + protocol.Quote(name)
	}
	if source != "" {
		verb += " (" + source + ")"
	}
	s.notes = append(s.notes, protocol.Printable(strings.TrimSuffix(verb+": "+detail, ": ")))
}

// report prints the notes and warnings on stderr, and the ids on stdout.
func (s *sender) report() (err error) {
	for _, note := range s.notes {
		s.env.Notef("%s", note)
	}
	if warning := desk.Behind(s.proj); warning != "" {
		s.env.Warnf("%s", warning)
	}
	if len(s.paths) > 0 && !delivery.ServiceOf(s.proj, s.proj.Root).Alive {
		agent.WarnUnserved(s.env)
	}
	for _, path := range s.paths {
		id := protocol.IDOf(filepath.Base(path))
		if s.isOn("json") {
			err = errors.Join(err, s.env.PrintJSON(map[string]string{"id": id, "path": path}))
		} else {
			err = errors.Join(err, s.env.PrintLines([]string{id}))
		}
	}
	return err
}

func firstRole(proj *project.Project) (string, error) {
	settings, err := proj.Settings(proj.Root)
	if err != nil {
		return "", err
	}
	if settings.Chain.Roles == nil {
		return "", cli.Usagef("no chain is declared, so say --to whom: %s", strings.Join(proj.Roles.Names(), ", "))
	}
	return settings.Chain.Roles[0], nil
}

func attachCommit(env *cli.Env, proj *project.Project, draft *protocol.Draft, revision string) error {
	// HEAD means the checkout that the user stands in, if it is of this repository.
	repo := gitcli.Repo{Dir: proj.Root}
	ours, _ := repo.Layout() // a failure shows below
	if here, err := (gitcli.Repo{Dir: env.Dir}).Layout(); err == nil && here.Common == ours.Common {
		repo.Dir = env.Dir
	}
	id, err := repo.Commit(revision)
	problem := fmt.Sprintf("%s names no commit (%v).", protocol.Quote(revision), err)
	if err == nil {
		draft.Type = protocol.GitHandoff
		draft.Commit = protocol.Short(id)
		draft.Task = cmp.Or(draft.Task, "commit-"+draft.Commit)
		_, problem, err = agent.CheckCommit(repo, draft.Commit)
	} else if errors.Is(err, gitcli.ErrMissing) || errors.Is(err, gitcli.ErrAmbiguous) {
		err = nil
	}
	if err == nil && problem != "" {
		return nothingSent(problem)
	}
	return err
}

// maxList is the most bytes that --each reads.
const maxList = 16 << 20

// readText reads a file that a person wrote, or stdin for "-".
func readText(env *cli.Env, path string) (string, error) {
	return readUpTo(env, path, protocol.MaxHandoff, "commit it, and send a short text that names it")
}

func readUpTo(env *cli.Env, path string, limit int, remedy string) (string, error) {
	source := env.Stdin
	if path != "-" {
		file, err := os.Open(env.Abs(path))
		if err != nil {
			return "", err
		}
		defer file.Close()
		source = file
	}
	data, err := io.ReadAll(io.LimitReader(source, int64(limit)+1))
	switch {
	case errors.Is(err, syscall.EISDIR):
		return "", fmt.Errorf("%s is a folder; name the files in it, as with %s", path, filepath.Join(path, "*"))
	case err != nil:
		return "", err
	case len(data) > limit:
		return "", fmt.Errorf("%s is larger than the limit of %d MiB; %s", path, limit>>20, remedy)
	case !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0:
		return "", fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", path)
	}
	return protocol.UnixLines(string(data)), nil
}
