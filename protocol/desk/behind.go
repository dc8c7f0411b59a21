package desk

import (
	"fmt"
	"strings"

	"swarmbox/gitcli"
	"swarmbox/protocol/project"
)

// Behind returns a warning if the branch that tasks start from lacks commits of its upstream, or "".
// It goes by the last fetch.
func Behind(p *project.Project) string {
	settings, _ := p.Settings(p.Root) // status names a fault in them
	if settings.Land == "" {
		return ""
	}
	out, _ := gitcli.Repo{Dir: p.Root}.Run("", "for-each-ref", "--format=%(upstream:trackshort) %(upstream:short)",
		"refs/heads/"+settings.Land) // the landing names a fault
	if standing, upstream, _ := strings.Cut(out, " "); strings.HasPrefix(standing, "<") {
		return fmt.Sprintf("%s is behind %s, so tasks start without its latest commits.", settings.Land, upstream)
	}
	return ""
}
