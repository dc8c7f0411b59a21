package gitcli

// Setting returns a value from git's configuration, or "" if it is not set.
func (r Repo) Setting(name string) (string, error) {
	value, err := r.Run("", "config", "--get", name)
	return value, unlessNo(err)
}

// Enabled reports whether a setting of git's is true.
func (r Repo) Enabled(setting string) bool {
	value, _ := r.Run("", "config", "--bool", setting) // fails if it is not set
	return value == "true"
}
