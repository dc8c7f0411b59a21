package config

import (
	"slices"
	"strings"

	"swarmbox/protocol"
)

// WithImplied returns handoff.conf with the settings added that a swarmforge.conf
// in SwarmForge's later form stands for: that version has them built in. A setting
// that the file has stays, and a file with a chain of its own gets none.
func WithImplied(settings []byte, windows []Window) []byte {
	var given, chain []string
	for _, line := range protocol.Lines(settings, new(protocol.Faults)) {
		given = append(given, strings.ToLower(strings.Fields(line)[0]))
	}
	if !slices.ContainsFunc(windows, func(w Window) bool { return w.Later }) || slices.Contains(given, "chain") {
		return settings
	}
	back := "first"
	for i, w := range windows {
		chain = append(chain, w.Role)
		if w.SendsBack || i > 0 && w.InRoot() {
			back = "all"
		}
	}
	implied := []string{"audit on", "done report"}
	if len(chain) > 1 {
		implied = append(implied, "chain "+strings.Join(chain, " "), "return "+back)
	}
	if len(chain) > 1 && slices.Contains(chain, "specifier") {
		implied = append(implied, "approve specifier")
	}
	text := string(settings) + "\n# What swarmforge.conf stands for.\n"
	for _, line := range implied {
		if !slices.Contains(given, strings.Fields(line)[0]) {
			text += line + "\n"
		}
	}
	return []byte(text)
}
