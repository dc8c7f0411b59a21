package gitcli

import (
	"strconv"
	"strings"
	"time"
)

// RefDates returns the refs in a folder of refs, with when each one's commit was made.
func (r Repo) RefDates(prefix string) (map[string]time.Time, error) {
	out, err := r.run("", "for-each-ref", "--format=%(refname) %(committerdate:unix)", prefix)
	dates := map[string]time.Time{}
	for line := range strings.Lines(out) {
		ref, date, _ := strings.Cut(strings.TrimSpace(line), " ")
		seconds, _ := strconv.ParseInt(date, 10, 64) // what is no commit has none
		dates[ref] = time.Unix(seconds, 0)
	}
	return dates, err
}

// DeleteRefs deletes all of some refs, or none.
func (r Repo) DeleteRefs(refs []string) error {
	if len(refs) == 0 {
		return nil
	}
	_, err := r.run("delete "+strings.Join(refs, "\ndelete ")+"\n", "update-ref", "--no-deref", "--stdin")
	return err
}
