package gitcli

import (
	"cmp"
	"os"
)

// UserIgnores returns the text of core.excludesFile, or "". As in git, a file that
// cannot be read ignores nothing.
func (r Repo) UserIgnores() string {
	usual := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), "~/.config") + "/git/ignore"
	file, _ := r.run("", "config", "--type=path", "--default", usual, "core.excludesFile")
	text, _ := os.ReadFile(file)
	return string(text)
}
