package gitcli

import (
	"errors"
	"strconv"
	"time"
)

// Setting returns a value from git's configuration, or "" if it is not set.
func (r Repo) Setting(name string) (string, error) {
	value, err := r.run("", "config", "--get", name)
	if failed, ok := errors.AsType[*Error](err); ok && failed.Code == 1 {
		return "", nil
	}
	return value, err
}

// AsOf follows a revision's first parents to the latest commit that was made no later
// than some second. It returns "" if there is none.
func (r Repo) AsOf(revision string, t time.Time) (string, error) {
	age := "--min-age=" + strconv.FormatInt(t.Unix(), 10)
	return r.run("", "rev-list", "--first-parent", "--max-count=1", age, revision, "--")
}

// FilterSettings returns the names of the settings that describe filters.
func (r Repo) FilterSettings() []string {
	names, _ := r.list("config", "-z", "--name-only", "--get-regexp", `^filter\.`) // fails if there is none
	return names
}
