package agent

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/setup"
	"swarmbox/applets/internal/workspace"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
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
