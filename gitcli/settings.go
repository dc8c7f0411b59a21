package gitcli

import "strings"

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

// Enabled reports whether a setting of git's is true.
func (r Repo) Enabled(setting string) bool {
	value, _ := r.Run("", "config", "--bool", setting) // fails if it is not set
	return value == "true"
}
