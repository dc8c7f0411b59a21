// Package operator holds the commands with which a person steers a swarm: send, answer,
// approve, retry, cancel, doctor and prune. All work with the daemon down.
package operator

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"swarmbox/applets/internal/agent"
	"swarmbox/applets/internal/cli"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/desk"
	"swarmbox/protocol/project"
)

// Send is `swarmbox send`.
func Send(env *cli.Env) error {
	flags := env.Flags()
	s := &sender{env: env, flags: flags}
	for _, name := range []string{"to", "task", "after", "message", "file", "commit"} {
		flags.String(name, "", "")
	}
	flags.String("priority", protocol.DefaultPriority, "")
	flags.Bool("mend", false, "")
	asJSON := flags.Bool("json", false, "")
	files, err := flags.Operands(0, math.MaxInt)
	if err != nil {
		return err
	}
	isMissing := func(name string) bool { return !flags.Given(name) }
	sources := slices.DeleteFunc([]string{"message", "file", "commit"}, isMissing)
	switch {
	case len(sources)+min(len(files), 1) != 1:
		return cli.Usagef("give files of tasks, or one of --message, --file and --commit")
	case len(files) > 0 && flags.Given("task"):
		return cli.Usagef("each file names its own task; to choose the name, use --task with --file")
	}
	if s.proj, err = env.WholeProject(""); err != nil {
		return err
	}
	drafts, err := s.drafts(files)
	if err != nil {
		return err
	}
	return s.post(drafts, *asJSON)
}

// A sender is one call of `swarmbox send`.
type sender struct {
	env      *cli.Env
	flags    cli.Flags
	proj     *project.Project
	problems []string
}

func (s *sender) option(name string) string { return s.flags.Lookup(name).Value.String() }

func (s *sender) set(draft *protocol.Draft, name protocol.Header, value string) {
	s.problems = append(s.problems, draft.Set(name, strings.TrimSpace(value), s.proj.Roles.Addresses())...)
}

// drafts returns all that is to be sent, or refuses it all.
func (s *sender) drafts(files []string) (drafts []*protocol.Draft, err error) {
	to := s.option("to")
	if !s.flags.Given("to") {
		if to, err = firstRole(s.proj); err != nil {
			return nil, err
		}
	}
	common := protocol.Draft{Type: protocol.Note, After: taskList(s.option("after")), Mend: s.option("mend") == "true"}
	if common.Mend && (!s.proj.Lands() || len(files) == 0 && !s.flags.Given("task")) {
		s.problems = append(s.problems, "--mend is for a task, and needs the setting `land`.")
	}
	s.set(&common, protocol.To, to)
	s.set(&common, protocol.Priority, s.option("priority"))
	if s.flags.Given("task") {
		s.set(&common, protocol.Task, s.option("task"))
	}
	if len(files) > 0 {
		drafts, err = s.taskFiles(files, common)
	} else {
		drafts = []*protocol.Draft{&common}
		err = s.fill(&common)
	}
	if s.flags.Given("after") && (common.After == nil || len(files) == 0 && common.Task == "") {
		s.problems = append(s.problems, "--after takes the names of tasks, and needs a --task of its own.")
	}
	if err == nil && len(s.problems) > 0 {
		err = nothingSent(s.problems...)
	}
	return drafts, err
}

func nothingSent(problems ...string) error {
	return &protocol.Refusal{Token: protocol.HandoffInvalid, Problem: "nothing was sent",
		Repair: "- " + strings.Join(problems, "\n- ")}
}

func (s *sender) fill(draft *protocol.Draft) error {
	switch message := s.option("message"); {
	case s.flags.Given("commit"):
		return attachCommit(s.env, s.proj, draft, s.option("commit"))
	case s.flags.Given("file"):
		return s.readTask(draft, s.option("file"), nil)
	case s.flags.Given("task") && utf8.ValidString(message) && strings.TrimSpace(message) != "":
		return describe(draft, protocol.UnixLines(message), "the message")
	default:
		before := len(s.problems)
		s.set(draft, protocol.Message, message)
		if len(s.problems) > before {
			s.problems[before] += " For a longer text, use --file."
		}
	}
	return nil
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

func (s *sender) post(drafts []*protocol.Draft, asJSON bool) error {
	d, err := desk.Open(s.proj, desk.Person, s.env.Now)
	if err != nil {
		return err
	}
	mayRemark := s.flags.Given("to") && s.flags.Given("message") && !s.flags.Given("after")
	paths, err := d.Send(drafts, mayRemark)
	d.Close()
	if len(paths) > 0 && !delivery.ServiceOf(s.proj, s.proj.Root).Alive {
		agent.WarnUnserved(s.env)
	}
	for _, path := range paths {
		id := protocol.IDOf(filepath.Base(path))
		if asJSON {
			err = errors.Join(err, s.env.PrintJSON(map[string]string{"id": id, "path": path}))
		} else {
			err = errors.Join(err, s.env.PrintLines([]string{id}))
		}
	}
	return err
}
