package helpers

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"swarmbox/applets/internal/cli"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
)

// Send is swarm_handoff.sh.
func Send(env *cli.Env) error {
	flags := env.Flags()
	asJSON := flags.Bool("json", false, "")
	operands, err := flags.Operands(1, 1)
	if err != nil {
		return err
	}
	s := &sending{report: &report{env: env, asJSON: *asJSON}, given: operands[0]}
	return s.close(s.run())
}

// A sending is one call of swarm_handoff.sh.
type sending struct {
	*report
	agent   *Agent
	given   string // the draft's path, as it was typed
	file    *queue.DraftFile
	draft   *protocol.Draft
	faults  protocol.Faults
	verdict func() error // waits for git, and refuses a draft with any fault
}

func (s *sending) run() (err error) {
	if s.agent, err = identify(s.env, "Unknown sender role"); err != nil {
		return err
	}
	if err := s.read(); err != nil {
		return err
	}
	// Git's answer is waited for only once the file is written, unless getting
	// that far would leave a trace of a draft that is then refused.
	if len(s.faults) > 0 || !queue.HasSent(s.agent.Role.Path) {
		if err := s.verdict(); err != nil {
			return err
		}
	}
	q, err := s.agent.Project.Create(s.agent.Role.Path)
	if err != nil {
		return err
	}
	defer q.Close()
	out, err := q.LockOutbox(s.file)
	if err != nil {
		return s.unreadable(err)
	}
	defer out.Unlock()
	return s.queue(out)
}

func (s *sending) read() (err error) {
	if s.given == "-" {
		s.file, err = queue.DraftFrom(s.given, s.env.Stdin)
	} else {
		s.file, err = queue.ReadDraft(s.env.Abs(s.given))
	}
	if err != nil {
		return s.unreadable(err)
	}
	s.draft, s.faults = protocol.ParseDraft(s.file.Data, s.agent.Project.Roles)

	var problem string
	var gitErr error
	var git sync.WaitGroup
	if written := s.draft.Commit; written != "" && s.draft.Type != protocol.Note {
		git.Go(func() { problem, gitErr = CheckCommit(s.agent.objects(), written) })
		s.draft.Commit = strings.ToLower(written)
	}
	s.verdict = sync.OnceValue(func() error {
		if git.Wait(); problem != "" {
			s.faults.Add(s.draft.Line(protocol.Commit), "%s", problem)
		}
		if len(s.faults) > 0 {
			return s.draft.Refuse(s.given, s.faults)
		} else if gitErr != nil {
			return s.agent.explainGit(gitErr)
		}
		return nil
	})
	return nil
}

func (s *sending) unreadable(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return cli.Failf("Draft file not found: %s\nWrite the draft first. A draft is deleted once it is queued, so do not send one twice.", s.given)
	}
	return err
}

func (s *sending) queue(out *queue.Outbox) error {
	role, settings := s.agent.Role.Name, s.agent.Settings
	current, err := out.Current(role)
	if err != nil {
		return err
	}
	audited := settings.Audit && s.draft.Type == protocol.GitHandoff
	if out.Queued == "" {
		s.applyChain(current)
		if audited {
			if passed, err := s.audit(out.Queue); !passed {
				return err
			}
		}
		if err := out.Send(role, s.draft, current, s.env.Now(), s.verdict); err != nil {
			return err
		}
	}
	if err := s.queued(out.Queued); err != nil {
		return fmt.Errorf("%w\nThe handoff is queued all the same. Sending the same draft file again is safe", err)
	}
	if err := out.Finish(role, audited); err != nil {
		s.env.Warnf("the handoff is queued, so do not send it again, but: %v", err)
	}
	WarnUnserved(s.env, s.agent.Project, out)
	if current != nil {
		s.env.Notef("You still have work in process. When it is finished, run done_with_current.sh.")
	}
	return nil
}

// WarnUnserved tells a sender whose mail will not move.
func WarnUnserved(env *cli.Env, project *queue.Project, out *queue.Outbox) {
	if !out.Served && !project.Service(out.Queue).Alive {
		env.Warnf("no handoffd daemon serves this outbox. The handoff is safe, and waits until `swarmbox up` or `handoffd` starts one.")
	}
}

func (s *sending) applyChain(current *queue.Work) {
	if s.draft.Type != protocol.GitHandoff || current == nil || current.Unseen {
		return
	}
	chain, work := s.agent.Settings.Chain, current.Handoffs()
	if chain.Finishes(work, s.draft.Task) {
		s.faults.Add(s.draft.Line(protocol.Task), "task %s has been round the chain, and your current work is MERGE_ONLY: do not forward it. "+
			"Merge it and run done_with_current.sh. Further changes need a task name of their own.", protocol.Quote(s.draft.Task))
	}
	s.draft.Covers = chain.Covered(s.agent.Role.Name, work, s.draft.Task)
}

// audit lets a draft pass that the agent was already asked to review.
func (s *sending) audit(q *queue.Queue) (passed bool, err error) {
	if err := s.verdict(); err != nil {
		return false, err
	}
	if passed, err := q.Audited(s.agent.Role.Name, s.draft); passed || err != nil {
		return passed && err == nil, err
	}
	files, err := gitcli.Repo{Dir: s.agent.Role.Path}.Uncommitted()
	if err != nil {
		s.env.Warnf("cannot list the uncommitted files: %v", err)
	}
	files = slices.DeleteFunc(files, func(file string) bool {
		return filepath.Join(s.agent.Role.Path, file) == s.file.Path || strings.HasPrefix(file, queue.RuntimeDir+"/")
	})
	// Printed before it is recorded, so that no draft passes on a review never shown.
	if err := s.auditRequired(s.draft, files); err != nil {
		return false, err
	}
	return false, q.AuditAsked(s.agent.Role.Name, s.draft)
}
