package gitcli

import (
	"cmp"
	"os"
	"strings"
)

// Setting returns a value from git's configuration, or "" if it is not set.
func (r Repo) Setting(name string) (string, error) {
	value, err := r.Run("", "config", "--get", name)
	return value, unlessNo(err)
}

// Settings returns all of git's configuration, by the names in lower case but for their
// middle part. Of several values, it keeps the last.
func (r Repo) Settings() (map[string]string, error) {
	entries, err := r.List("config", "--list", "-z")
	settings := map[string]string{}
	for _, entry := range entries {
		name, value, hasValue := strings.Cut(entry, "\n")
		if !hasValue {
			value = "true"
		}
		settings[name] = value
	}
	return settings, err
}

// FilterSettings returns the names of the settings that describe filters.
func (r Repo) FilterSettings() []string {
	names, _ := r.List("config", "-z", "--name-only", "--get-regexp", `^filter\.`) // fails if there is none
	return names
}

// Enabled reports whether a setting of git's is true.
func (r Repo) Enabled(setting string) bool {
	value, _ := r.Run("", "config", "--bool", setting) // fails if it is not set
	return value == "true"
}

// UserIgnores returns the text of core.excludesFile, or "". As in git, a file that
// cannot be read ignores nothing.
func (r Repo) UserIgnores() string {
	usual := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), "~/.config") + "/git/ignore"
	file, _ := r.Run("", "config", "--type=path", "--default", usual, "core.excludesFile")
	text, _ := os.ReadFile(file)
	return string(text)
}
