package tmuxcli

import (
	"errors"
	"os"
	"path/filepath"
)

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
