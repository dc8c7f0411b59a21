package operator

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"swarmbox/applets/internal/agent"
	"swarmbox/applets/internal/cli"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
)

// Send is `swarmbox send`.
func Send(env *cli.Env) error {
	flags := env.Flags()
	to, task, priority := flags.String("to", "", ""), flags.String("task", "", ""), flags.String("priority", protocol.DefaultPriority, "")
	message, file, revision := flags.String("message", "", ""), flags.String("file", "", ""), flags.String("commit", "", "")
	asJSON := flags.Bool("json", false, "")
	if err := flags.None(); err != nil {
		return err
	}
	contents := 0
	for _, name := range []string{"message", "file", "commit"} {
		if flags.Given(name) {
			contents++
		}
	}
	if contents != 1 {
		return cli.Usagef("give one of --message, --file and --commit")
	}
	proj, err := env.WholeProject("")
	if err != nil {
		return err
	}
	if !flags.Given("to") {
		if *to, err = firstRole(proj); err != nil {
			return err
		}
	}
	draft := &protocol.Draft{Type: protocol.Note}
	set := func(name protocol.Header, value string) []string {
		return draft.Set(name, strings.TrimSpace(value), proj.Roles.Names())
	}
	problems := append(set(protocol.To, *to), set(protocol.Priority, *priority)...)
	if flags.Given("task") {
		problems = append(problems, set(protocol.Task, *task)...)
	}
	switch {
	case flags.Given("message"):
		if more := set(protocol.Message, *message); more != nil {
			problems = append(problems, more[0]+" For a longer text, use --file.")
		}
	case flags.Given("file"):
		err = describe(env, draft, *file)
	default:
		err = attachCommit(env, proj, draft, *revision)
	}
	if err != nil {
		return err
	} else if len(problems) > 0 {
		return &protocol.Refusal{Token: protocol.HandoffInvalid, Problem: "nothing was sent", Repair: "- " + strings.Join(problems, "\n- ")}
	}
	return post(env, proj, draft, *asJSON)
}

func firstRole(proj *project.Project) (string, error) {
	settings, err := proj.Settings(proj.Root)
	if err != nil {
		return "", err
	} else if settings.Chain.Roles == nil {
		return "", cli.Usagef("no chain is declared, so say --to whom: %s", strings.Join(proj.Roles.Names(), ", "))
	}
	return settings.Chain.Roles[0], nil
}

// describe makes a file's text the body of a note, and its first line the message.
func describe(env *cli.Env, draft *protocol.Draft, path string) error {
	source := env.Stdin
	if path != "-" {
		file, err := os.Open(env.Abs(path))
		if err != nil {
			return err
		}
		defer file.Close()
		source = file
	}
	data, err := io.ReadAll(io.LimitReader(source, protocol.MaxHandoff+1))
	switch {
	case err != nil:
		return err
	case len(data) > protocol.MaxHandoff:
		return fmt.Errorf("%s is larger than the limit of 1 MiB; commit it, and send a short text that names it", path)
	case !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0:
		return fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", path)
	}
	draft.Text = strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n")
	first, _, _ := strings.Cut(strings.TrimSpace(draft.Text), "\n")
	if first == "" {
		return fmt.Errorf("%s is empty; nothing was sent", path)
	}
	draft.Message = cli.Clip(protocol.Printable(first), protocol.MaxText)
	return nil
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
		draft.Type, draft.Commit = protocol.GitHandoff, id[:protocol.AbbreviationLength]
		draft.Task = cmp.Or(draft.Task, "commit-"+draft.Commit)
		problem, err = agent.CheckCommit(repo, draft.Commit)
	} else if errors.Is(err, gitcli.ErrMissing) || errors.Is(err, gitcli.ErrAmbiguous) {
		err = nil
	}
	if err == nil && problem != "" {
		return &protocol.Refusal{Token: protocol.HandoffInvalid, Problem: "nothing was sent", Repair: "- " + problem}
	}
	return err
}

func post(env *cli.Env, proj *project.Project, draft *protocol.Draft, asJSON bool) error {
	q, err := queue.Create(proj, proj.Root)
	if err != nil {
		return err
	}
	defer q.Close()
	out, err := q.LockOutbox(&queue.DraftFile{})
	if err != nil {
		return err
	}
	defer out.Unlock()
	if err := out.Send(protocol.Operator, draft, nil, env.Now()); err != nil {
		return err
	}
	agent.WarnUnserved(env, proj, out)
	id := protocol.IDOf(filepath.Base(out.Queued))
	if asJSON {
		return env.PrintJSON(struct {
			ID   string `json:"id"`
			Path string `json:"path"`
		}{id, out.Queued})
	}
	_, err = fmt.Fprintln(env.Stdout, id)
	return err
}
