package tmuxcli

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A Start is a program to run as the command of a tagged pane.
type Start struct {
	Session, Role string
	Title, Dir    string
	Args          []string // at least two, or tmux would hand them to a shell
	Hint          string   // for the status line; a format
}

// literal keeps tmux from expanding text where it expects a format.
func literal(text string) string { return strings.ReplaceAll(text, "#", "##") }

// Start runs a program in the place that slots show it lacks: its dead pane, a
// new window of its session, or a new session. It reports whether it had to.
func (s Server) Start(ctx context.Context, p Start, slots []Slot) (started bool, err error) {
	target := exactly(p.Session)
	program := append(command{"-c", literal(p.Dir), "--"}, p.Args...)
	launch := command{"new-session", "-d", "-s", p.Session, "-n", literal(p.Title), "-x", "160", "-y", "48"}
	if at := slices.IndexFunc(slots, func(slot Slot) bool { return slot.Role == p.Role }); at >= 0 {
		if !slots[at].Dead {
			return false, nil
		}
		_, err := s.run(ctx, append(command{"respawn-pane", "-t", slots[at].ID}, program...))
		return true, err
	}
	if slices.ContainsFunc(slots, func(slot Slot) bool { return slot.Session == p.Session }) {
		launch = command{"new-window", "-t", target, "-n", literal(p.Title)}
	}
	config, err := s.writeConfig()
	if err != nil {
		return false, err
	}
	defer os.Remove(config)
	// In one call, so that the options hold before the program can exit.
	_, err = s.runWith(ctx, options{timeout: startTimeout, flags: []string{"-f", config}},
		// The user's configuration is loaded, but for what would end a swarm that
		// nobody watches, or put another pane in the way of the tag.
		command{"start-server"},
		command{"set-option", "-s", "exit-unattached", "off"},
		command{"set-hook", "-g", "-u", "after-new-session"},
		command{"set-hook", "-g", "-u", "after-new-window"},
		// tmux-continuum would save the swarm's sessions over the user's own.
		command{"set-option", "-g", "@continuum-save-interval", "0"},
		append(launch, program...),
		command{"set-option", "-p", "-t", target, "remain-on-exit", "on"},
		command{"set-option", "-p", "-t", target, roleOption, p.Role},
		command{"set-option", "-t", target, "destroy-unattached", "off"},
		command{"set-option", "-t", target, "status-left-length", "70"},
		command{"set-option", "-t", target, "status-left", "#[bold] " + literal(p.Role) + " #[nobold]| "},
		command{"set-option", "-t", target, "status-right-length", "60"},
		command{"set-option", "-t", target, "status-right", p.Hint},
		// A complaint about that configuration is shown over the first pane, and takes its keys.
		command{"if-shell", "-F", "-t", target, "#{pane_in_mode}", "send-keys -X -t '" + target + "' cancel"})
	return true, err
}

// KillSessions ends sessions, which must exist, and hangs up on their programs.
func (s Server) KillSessions(ctx context.Context, sessions []string) error {
	for chunk := range slices.Chunk(sessions, perCall) {
		var commands []command
		for _, session := range chunk {
			commands = append(commands, command{"kill-session", "-t", exactly(session)})
		}
		if _, err := s.run(ctx, commands...); err != nil {
			return err
		}
	}
	return nil
}

// Kill ends the server with all its sessions.
func (s Server) Kill(ctx context.Context) error {
	_, err := s.run(ctx, command{"kill-server"})
	return err
}

// Attach returns the command that puts a terminal in a pane. within is the
// caller's TMUX variable.
func (s Server) Attach(pane, within string) *exec.Cmd {
	enter := command{"attach-session", "-t", pane}
	inside := strings.HasPrefix(within, s.Socket+",")
	if inside {
		enter[0] = "switch-client"
	}
	args := s.args(command{"select-window", "-t", pane}, command{"select-pane", "-t", pane}, enter)
	cmd := exec.Command("tmux", args...)
	if !inside {
		// tmux refuses to nest while this is set, even in another server.
		cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "TMUX=") })
	}
	return cmd
}

// Version returns tmux's version, such as "3.3a".
func Version() (string, error) {
	out, err := exec.Command("tmux", "-V").Output()
	return strings.TrimPrefix(strings.TrimSpace(string(out)), "tmux "), err
}

// writeConfig writes a temporary file for a new server to load. It leads to the
// user's own configuration, after one setting that has to come first.
//
// tmux-continuum restores the user's sessions into any server that it finds newly
// started, and `swarmbox down` would end them. It does so while the configuration
// loads, so it is told beforehand that no server is new enough.
func (s Server) writeConfig() (path string, err error) {
	files := "/etc/tmux.conf ~/.tmux.conf" // where tmux itself looks, in its order
	if xdg := os.Getenv("XDG_CONFIG_HOME"); xdg != "" && filepath.Clean(xdg) != os.ExpandEnv("$HOME/.config") {
		files += ` "$XDG_CONFIG_HOME/tmux/tmux.conf"`
	}
	files += " ~/.config/tmux/tmux.conf"
	file, err := os.CreateTemp(filepath.Dir(s.Socket), "tmux.conf-")
	if err != nil {
		return "", err
	}
	_, err = file.WriteString("set-option -g @continuum-restore-max-delay 0\nsource-file -q " + files + "\n")
	return file.Name(), errors.Join(err, file.Close())
}
