package inspect

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"swarmbox/protocol"
)

// markdown writes a pull request's body. All that a person or an agent wrote is set as
// code, where it cannot become markup, mention anyone or close an issue.
func (st *story) markdown(now time.Time) []string {
	lines := []string{fmt.Sprintf("## %s: %s", codeSpan(st.Task), st.State)}
	lines = append(lines, codeBlock(st.Cause)...)
	lines = append(lines, "")
	for _, d := range st.details(now) {
		if d.text != "" && !d.local {
			lines = append(lines, "- "+d.label+": "+codeSpan(d.text))
		}
	}
	if st.Request != "" {
		lines = append(append(lines, "", "### Request"), codeBlock(st.Request)...)
	}
	lines = append(lines, "", "### Steps")
	for i, step := range st.Steps {
		lines = append(lines, "", fmt.Sprintf("**%d.** %s", i+1, escapePunctuation(step.heading())))
		lines = append(lines, codeBlock(step.Note)...)
		if len(step.Files) > 0 {
			lines = append(lines, "", "Changed: "+step.files(codeSpan))
		}
	}
	return lines
}

// fence returns more backticks in a row than a text has.
func fence(least, text string) string {
	for strings.Contains(text, least) {
		least += least
	}
	return least
}

func codeSpan(text string) string {
	text = protocol.Printable(text)
	ticks := fence("`", text)
	if len(ticks) > 1 {
		text = " " + text + " "
	}
	return ticks + text + ticks
}

func codeBlock(text string) []string {
	if text == "" {
		return nil
	}
	ticks := fence("```", text)
	return slices.Concat([]string{"", ticks + "text"}, indented("", text), []string{ticks})
}

// escapePunctuation is for our own sentences, which hold the names of roles.
func escapePunctuation(text string) string {
	var escaped strings.Builder
	for _, r := range protocol.Printable(text) {
		if strings.ContainsRune("\\`*_[]<>&~#@$!|:", r) {
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(r)
	}
	return escaped.String()
}
