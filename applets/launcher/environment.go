package launcher

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A pane inherits the environment of whoever started the tmux server. An agent
// must have that of the `up` that starts it, which so hands its own over in a
// file: on a command line, every user could read its secrets.

// saveEnvironment writes that file, in the socket's private folder.
func (l *launch) saveEnvironment() (path string, err error) {
	file, err := os.CreateTemp(filepath.Dir(l.server.Socket), "environment-")
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(strings.Join(os.Environ(), "\x00"))
	return file.Name(), errors.Join(err, file.Close())
}

// loadEnvironment makes it this process's, but for what describes the pane.
func loadEnvironment(path string) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // tmux's own respawn-pane, after `up` has ended
	}
	if err != nil {
		return err
	}
	variables := strings.Split(string(data), "\x00")
	for _, name := range []string{"TMUX", "TMUX_PANE", "TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION"} {
		variables = append(variables, name+"="+os.Getenv(name))
	}
	os.Clearenv()
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value) // fails only for an entry with no name
	}
	return nil
}
