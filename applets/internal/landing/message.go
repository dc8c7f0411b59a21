package landing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/review"
	"swarmbox/protocol/task"
)

const (
	mostCommits = 50
	longestBody = 10_000 // characters
	// longestLine is what commitlint allows in a body or a footer.
	longestLine = 100
)

// message is that of a task's commit, up to our own trailers. It keeps what the agents wrote: the
// subject that describes the task best, the other subjects, the bodies, and each trailer once.
func message(change task.Change, commits []gitcli.Logged) string {
	isNoTest := func(file string) bool { return !review.IsTest(file) }
	chief := max(0, slices.IndexFunc(commits, func(c gitcli.Logged) bool { return slices.ContainsFunc(c.Files, isNoTest) }))
	if len(commits) > 0 {
		commits = slices.Concat(commits[chief:chief+1], commits[:chief], commits[chief+1:])
	}
	title := change.Title
	var paragraphs, trailers []string
	for _, commit := range commits[:min(len(commits), mostCommits)] {
		subject, body, own := split(commit.Message)
		title = cmp.Or(title, subject)
		item := "- " + subject
		if len(item) > longestLine {
			item = subject
		}
		switch last := len(paragraphs) - 1; {
		case subject == title || subject == "":
		case last >= 0 && strings.HasPrefix(paragraphs[last], "- ") && item != subject:
			paragraphs[last] += "\n" + item
		default:
			paragraphs = append(paragraphs, item)
		}
		if body != "" && !slices.Contains(paragraphs, body) {
			paragraphs = append(paragraphs, body)
		}
		for _, trailer := range own {
			if !slices.Contains(trailers, trailer) {
				trailers = append(trailers, trailer)
			}
		}
	}
	title = fmt.Sprintf("%.200s", cmp.Or(title, change.Name))
	return strings.Join(slices.Concat([]string{title}, paragraphs, []string{strings.Join(append(trailers, ""), "\n")}),
		"\n\n")
}

// split takes a commit's message apart, and drops what could pass for a trailer of ours.
func split(message string) (subject, body string, trailers []string) {
	var lines, credits []string
	for i, line := range strings.Split(strings.TrimSpace(protocol.UnixLines(message)), "\n") {
		key, _, isTrailer := strings.Cut(strings.ToLower(line), ":")
		line = strings.TrimRight(protocol.Printable(strings.ReplaceAll(line, "\t", "    ")), " ")
		switch isTrailer = isTrailer && i > 0; {
		case isTrailer && slices.Contains([]string{"task", "run", "checked"}, strings.TrimSpace(key)):
		case isTrailer && strings.HasSuffix(key, "-by") && !strings.Contains(key, " "):
			credits = append(credits, line) // a sign-off or a co-author, wherever it stands
		default:
			lines = append(lines, line)
		}
	}
	// Of the last paragraph, the lines that git takes for trailers. Others, such as "Closes #12",
	// would keep git from taking any line beside them for one.
	for last := len(lines) - 1; last > 0; last-- {
		key, _, found := strings.Cut(lines[last], ": ")
		if lines[last] == "" && trailers == nil {
			continue
		}
		if !found || key == "" || strings.Trim(strings.ToLower(key), "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
			break
		}
		trailers, lines = slices.Insert(trailers, 0, lines[last]), lines[:last]
	}
	body = fmt.Sprintf("%.*s", longestBody, strings.Trim(strings.Join(lines[1:], "\n"), "\n"))
	return lines[0], body, append(trailers, credits...)
}

// checkedTrailer names the check, on as many lines as it needs. git reads an indented line as
// the rest of the one before.
func checkedTrailer(command string) string {
	text, width := "Checked:", len("Checked:")
	for word := range strings.SplitSeq(command, " ") {
		if width += 1 + len(word); width > longestLine {
			text, width = text+"\n", 1+len(word)
		}
		text += " " + word
	}
	return text
}
