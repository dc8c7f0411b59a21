package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/setup"
	"swarmbox/applets/internal/workspace"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
	"swarmbox/protocol/task"
)

// A ticket, in a task's folder, tells the helpers that are called there whom they act for.
//
// An agent that `work` runs reaches nothing but its folder. Its helpers then go by a queue in
// the folder, which holds a copy of the one piece of work, so they print and refuse what they
// would anywhere. What they leave in that queue is the agent's result, which Collect checks.
type ticket struct {
	Worker string `json:"worker"`
	// Root is the project, for an agent that swarmbox did not start. Its helpers use the real queue.
	Root string `json:"root,omitempty"`
	// Without a Root, these stand in for the project's own files.
	Roles    []string    `json:"roles,omitempty"`
	Mode     config.Mode `json:"mode,omitempty"`
	Settings string      `json:"settings,omitempty"`
}

const ticketFile = "ticket.json"

// The variables that `work` gives its command under `land`.
const (
	FolderVariable  = "SWARMBOX_FOLDER"
	HistoryVariable = "SWARMBOX_HISTORY"
)

// ownDir is where a task's folder has its ticket, and its queue as if that were a worktree.
func ownDir(folder string) string { return filepath.Join(folder, ".git", workspace.OwnDir) }

// findTicket returns the task's folder that the caller stands in or, if it has left that, was
// started in. Anywhere else it returns "".
func findTicket(env *cli.Env) (folder string, t ticket) {
	var places []string
	for at := env.Dir; at != filepath.Dir(at); at = filepath.Dir(at) {
		places = append(places, at)
	}
	if started := env.Getenv(FolderVariable); started != "" {
		places = append(places, started)
	}
	for _, folder := range places {
		data, err := project.ReadConfig(filepath.Join(ownDir(folder), ticketFile))
		if err == nil && json.Unmarshal(data, &t) == nil {
			return folder, t
		}
	}
	return "", ticket{}
}

// agent is the one that a ticket without a Root describes.
func (t ticket) agent(env *cli.Env, folder string) (*Agent, error) {
	if name := env.Getenv(cli.RoleVariable); name != "" && !strings.EqualFold(name, protocol.RoleOf(t.Worker)) {
		return nil, cli.Failf("This folder is with %s, and not with %s.\nGo to the project to act for that role.",
			t.Worker, name)
	}
	settings, faults := config.ParseSettings([]byte(t.Settings), nil)
	a := &Agent{Env: env, Project: &project.Project{}, Settings: settings, Dir: folder, apart: true}
	for _, name := range t.Roles {
		role := config.Role{Name: name}
		if name == t.Worker {
			role.Path, role.Mode = ownDir(folder), t.Mode
			a.Role = role
		}
		a.Project.Roles = append(a.Project.Roles, role)
	}
	return a, faults.In(filepath.Join(ownDir(folder), ticketFile))
}

// issueTicket replaces all that the helpers have kept in the folder.
func (a *Agent) issueTicket(t ticket) error {
	dir := ownDir(a.folder.Dir)
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil {
		return err
	}
	if err := setup.CopyPublishedPrompts(a.Project.Root, dir); err != nil {
		return err
	}
	data, _ := json.Marshal(t) // plain fields
	return os.WriteFile(filepath.Join(dir, ticketFile), data, 0o666)
}

// Under `land`, each piece of work is done in a folder of package workspace.

// taskOf returns the item of some work that the role has to hand on, or nil if it is no task.
func (a *Agent) taskOf(work *queue.Work) *queue.Item {
	if work == nil || !a.Settings.Chain.Has(a.Role.Name) || !a.meaning(work.Items[0]).Owes() {
		return nil
	}
	return work.Items[0]
}

// want says what some work needs of its folder.
func (a *Agent) want(work *queue.Work) workspace.Want {
	item := work.Items[0]
	if a.taskOf(work) == nil {
		return workspace.Want{Run: item.Get(protocol.ID), Also: item.Get(protocol.Commit)}
	}
	return workspace.Want{
		Task: item.Get(protocol.Task), Run: item.Get(protocol.Run),
		Head: item.Get(protocol.Head), Base: item.Get(protocol.Base),
	}
}

// LockFolder waits for the folder of some work, and keeps it until ReleaseFolder.
func (a *Agent) LockFolder(ctx context.Context, work *queue.Work) error {
	a.ReleaseFolder()
	store, err := workspace.Open(a.Project.Root, a.Settings)
	if err != nil {
		return err
	}
	if w := a.want(work); w.Task != "" {
		a.folder, err = store.OfTask(ctx, w.Task, w.Run)
	} else {
		a.folder, err = store.Throwaway(ctx, a.Role.Name)
	}
	return err
}

// ReleaseFolder lets others have the folder, if this agent has one.
func (a *Agent) ReleaseFolder() {
	if a.folder != nil {
		a.folder.Close()
		a.folder, a.Dir = nil, a.Project.Root
	}
}

// Folder is the one that is locked.
func (a *Agent) Folder() *workspace.Folder { return a.folder }

// readyFolder makes the clone if need be, and runs `setup` unless that has succeeded there. A
// failure at the branch's tip is an error. If the task's own commits may be the cause, it returns
// the words for the agent, who can mend them.
func (a *Agent) readyFolder(ctx context.Context, work *queue.Work, output io.Writer) (trouble string, err error) {
	f := a.folder
	if err := f.Ready(a.want(work)); err != nil {
		return "", err
	}
	f.Worker = a.Role.Name
	if f.Trouble != nil {
		trouble = f.Trouble.Error()
	} else if command := a.Settings.Setup; command != "" && command != f.SetUp {
		var tail process.Tail
		run := setup.InClone{Project: a.Project, Settings: a.Settings, Folder: f,
			Mark: process.CommandMark(a.Role.Path, a.Role.Name), Output: io.MultiWriter(output, &tail)}
		failure, err := run.Setup(ctx)
		if err != nil {
			return "", err
		}
		if failure == "" {
			f.SetUp = command
		} else {
			trouble = fmt.Sprintf("`%s` %s:\n%s", command, failure, protocol.Uncoloured(string(tail.End)))
		}
	}
	trouble = setup.Secrets(a.Settings).Blank(trouble)
	if trouble != "" && f.IsNew && f.Taken == f.Base && work.Items[0].Get(protocol.Mend) == "" {
		// The next try starts from the tip of its time, which may be mended.
		return "", errors.Join(fmt.Errorf("a clone of %s cannot be set up: %s", a.Settings.Land, trouble),
			f.Remove(), task.AskForTrial(a.Project))
	}
	return trouble, nil
}

// isOutsider reports whether this is the helper of an agent under `land` that swarmbox did not start.
func (a *Agent) isOutsider() bool { return a.Settings.Land != "" && !a.apart }

// patience is how long an outsider's helper waits for a folder, which a run may keep for hours.
const patience = 10 * time.Second

func (a *Agent) lockForOutsider(work *queue.Work) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	err := a.LockFolder(ctx, work)
	if errors.Is(err, safedir.ErrHeld) {
		return cli.Failf("Another agent is at work in the folder of %s.\nTry again later.", work.Name())
	}
	return err
}

// returnToFolder finds the folder that an outsider was given for its current work. If there is
// none, or it is lost, the agent is left without one.
func (a *Agent) returnToFolder() error {
	work, _ := queue.Ask(a.Project, a.Role.Path, func(q *queue.Queue) (*queue.Work, error) {
		return q.Current(a.Role.Name) // the helper reads it again, and reports any fault
	})
	if !a.needsFolder(work) || work.Unseen {
		return nil
	}
	if err := a.lockForOutsider(work); err != nil {
		return err
	}
	f := a.folder
	if _, err := f.Head(); err != nil || f.Run != a.want(work).Run || f.Worker != a.Role.Name || f.Work != "" {
		a.ReleaseFolder()
		return nil
	}
	a.Dir = f.Dir
	return nil
}

// needsFolder reports whether an outsider cannot go on with some work until it is given a folder.
func (a *Agent) needsFolder(work *queue.Work) bool {
	return a.isOutsider() && work != nil && work.ForwardedAs() == "" &&
		(a.folder == nil || a.folder.Run != a.want(work).Run)
}

// lendFolder gives an outsider the folder for some work.
func (a *Agent) lendFolder(work *queue.Work) (trouble string, err error) {
	if err := a.lockForOutsider(work); err != nil {
		return "", err
	}
	ctx, stop := cli.UntilStopped()
	defer stop()
	if trouble, err = a.readyFolder(ctx, work, a.Env.Stderr); err != nil {
		return "", err
	}
	if err := a.issueTicket(ticket{Worker: a.Role.Name, Root: a.Project.Root}); err != nil {
		return "", err
	}
	a.Dir, a.folder.Work = a.folder.Dir, ""
	return trouble, a.folder.Save()
}

// putDown is for an agent that stops working on a task, at some commit or for "" at HEAD. An
// outsider's commits are taken in now, and the others' once their process has ended.
func (a *Agent) putDown(commit string) (err error) {
	if a.Settings.Land == "" || a.inRoot() {
		return nil
	}
	_ = workspace.MarkIfClean(a.Dir, a.Settings.Land) // or else the folder stays
	if a.folder == nil {
		return nil
	}
	if commit != "" {
		_, err = a.folder.TakeIn(commit)
	} else if err = a.folder.TakeInHead(); safedir.IsDamage(err) {
		a.Env.Warnf("the commits stay only in the folder: %v", err)
		return nil
	}
	return err
}

// checkTask refuses a commit for any task but the one whose folder the role has.
func (h *handover) checkTask() error {
	own := h.taskOf(h.work)
	switch {
	case own != nil && own.Get(protocol.Task) != h.draft.Task:
		return h.invalid("your folder holds task %s; write that name.", protocol.Quote(own.Get(protocol.Task)))
	case own != nil:
		return nil
	case h.apart || h.collected || protocol.RoleOf(h.Role.Name) != h.Settings.Chain.Roles[0]:
		return h.invalid("you have no task %s, and cannot start one. The person does that, with `swarmbox send`.",
			protocol.Quote(h.draft.Task))
	case h.standsIn != "" && h.inRoot():
		return h.invalid("this folder holds work that has ended. Go to %s to start a task.", h.Project.Root)
	}
	return nil
}

// setBase tells the desk where the task's change begins, in its first handoff.
func (h *handover) setBase() {
	if f := h.folder; f != nil && f.Task != "" && f.Given == "" && h.draft.Head != "" {
		// After a rebase there is none, and landing goes by the merge-base.
		if based, _ := h.repo().Contains(h.draft.Head, f.Base); based {
			h.draft.Base = f.Base
		}
	}
}
