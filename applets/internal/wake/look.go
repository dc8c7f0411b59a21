package wake

import (
	"context"
	"time"

	"swarmbox/tmuxcli"
)

// A sight is everything that one look at a role's pane found.
type sight struct {
	agent  string // as roles.tsv names it
	absent State  // NoTmux or Missing, if there is no pane to describe
	tmuxcli.Capture
	screen   screen
	terminal terminal
}

// A Pane is what a role's agent is doing, as far as its pane shows.
type Pane struct {
	State  State
	Detail string        // the state as a phrase, such as "waiting at a permission dialog"
	Quiet  time.Duration // since the window's last output; up to a second too long
}

// Survey judges the roles' panes, by role name. It types nothing, and runs
// tmux twice however many they are.
func Survey(ctx context.Context, server tmuxcli.Server, roles []Role) map[string]Pane {
	panes := make(map[string]Pane, len(roles))
	for i, seen := range lookAll(ctx, server, roles) {
		v := judge(seen)
		pane := Pane{State: v.state, Detail: v.detail}
		if seen.absent == "" {
			pane.Quiet = max(time.Since(seen.Activity), 0)
		}
		if v.state == Idle && v.entry == probe {
			// Only typing could tell whether it reads, so claim no more than is known.
			pane.State, pane.Detail = Unknown, "running, and perhaps reading lines"
			if v.still > 0 {
				pane.State, pane.Detail = Starting, notStarted
			}
		}
		panes[roles[i].Name] = pane
	}
	return panes
}

// lookAll returns a sight for each role.
func lookAll(ctx context.Context, server tmuxcli.Server, roles []Role) []sight {
	captures, err := captureAll(ctx, server, roles)
	sights := make([]sight, len(roles))
	for i, role := range roles {
		if c, ok := captures[role.Session]; ok {
			sights[i] = see(role.Agent, c)
		} else if err != nil || server.Socket == "" {
			sights[i].absent = NoTmux
		} else {
			sights[i].absent = Missing
		}
	}
	return sights
}

// captureAll captures the agent pane of each role's session, by session name.
func captureAll(ctx context.Context, server tmuxcli.Server, roles []Role) (map[string]tmuxcli.Capture, error) {
	if server.Socket == "" {
		return nil, nil
	}
	for retried := false; ; retried = true {
		panes, err := server.AgentPanes(ctx)
		if err != nil {
			return nil, err
		}
		var sessions, ids []string
		for _, role := range roles {
			if id, ok := panes[role.Session]; ok {
				sessions, ids = append(sessions, role.Session), append(ids, id)
			}
		}
		captures, err := server.Capture(ctx, ids...)
		if err != nil && !retried {
			continue // a pane closed between the two calls
		}
		bySession := make(map[string]tmuxcli.Capture, len(captures))
		for i, c := range captures {
			bySession[sessions[i]] = c
		}
		return bySession, err
	}
}

func see(agent string, c tmuxcli.Capture) sight {
	s := sight{agent: agent, Capture: c, screen: parseScreen(c)}
	if !c.Dead {
		s.terminal = inspect(c.TTY, c.PID)
	}
	return s
}
