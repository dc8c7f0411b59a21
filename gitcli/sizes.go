package gitcli

import (
	"fmt"
	"strings"
)

// A Summary is a commit's subject, and how many lines it adds and removes.
type Summary struct {
	Subject        string
	Added, Removed int
}

// Summaries compares each of some commits with its base, or with its parent if the base is "". Both
// are full ids. A commit that the repository lacks is left out.
func (r Repo) Summaries(bases map[string]string) (map[string]Summary, error) {
	if len(bases) == 0 {
		return nil, nil
	}
	var pairs strings.Builder
	for commit, base := range bases {
		fmt.Fprintln(&pairs, strings.TrimSpace(commit+" "+base))
	}
	out, err := r.Run(pairs.String(), "diff-tree", "--stdin", "--always", "--root", "-r", "--find-renames", "--numstat",
		"--encoding=UTF-8", "--format=%x00%H %s")
	summaries := map[string]Summary{}
	for _, record := range strings.Split(out, "\x00")[1:] {
		heading, files, _ := strings.Cut(record, "\n")
		commit, subject, _ := strings.Cut(heading, " ")
		summary := Summary{Subject: subject}
		for file := range strings.Lines(files) {
			var added, removed int
			_, _ = fmt.Sscan(file, &added, &removed) // a binary file has no numbers
			summary.Added += added
			summary.Removed += removed
		}
		summaries[commit] = summary
	}
	return summaries, err
}
