package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode"

	"swarmbox/protocol"
)

// WindowsFile is the name of the file that lists the roles.
const WindowsFile = "swarmforge.conf"

// A Window is a line of swarmforge.conf: a role and the agent that plays it.
type Window struct {
	Line     int
	Role     string
	Agent    string
	Worktree string
	Mode     Mode
	Args     []string

	Later     bool // the line is in the form of SwarmForge's later version
	SendsBack bool // it ends in that version's back-one or back-all
}

// InRoot reports whether the role works in the project root.
func (w Window) InRoot() bool { return isRoot(w.Worktree) }

const windowForm = "`window <role> <agent> <worktree> [task|batch] [extra args]`"

// ParseWindows reads swarmforge.conf. Whether the agents exist is for the
// launcher to find out.
func ParseWindows(data []byte) (windows []Window, faults protocol.Faults) {
	home := cmp.Or(os.Getenv("HOME"), "~")
	for number, line := range protocol.Lines(data, &faults) {
		words, err := splitWordsAt(line, home)
		if err == nil && len(words) == 0 {
			continue
		}
		if len(windows) == protocol.MaxRoles {
			faults.Add(number, "there are more than the limit of %d roles.", protocol.MaxRoles)
			break
		}
		var w Window
		if err == nil {
			w, err = readWindow(words)
		}
		if err == nil {
			err = w.clash(windows)
		}
		if err != nil {
			faults.Add(number, "%v", err)
			continue
		}
		w.Line = number
		windows = append(windows, w)
	}
	if len(windows) == 0 && len(faults) == 0 {
		faults.Add(0, "It defines no role; add a line of the form %s.", windowForm)
	}
	return windows, faults
}

func readWindow(words []string) (Window, error) {
	directive := strings.ToLower(words[0])
	if directive == "card" || directive == "lieutenant" {
		return Window{}, fmt.Errorf("`%s` is for SwarmForge's dashboard, and has no counterpart here; remove the line",
			directive)
	}
	if directive != "window" && directive != "window-invisible" {
		return Window{}, fmt.Errorf("unknown directive %s; did you mean `window`? The form is %s",
			protocol.Quote(words[0]), windowForm)
	}
	if len(words) < 4 || slices.Contains(words[:4], "") {
		return Window{}, fmt.Errorf("a role, an agent and a worktree are needed; the form is %s", windowForm)
	}
	w := Window{Role: words[1], Agent: words[2], Worktree: words[3], Mode: TaskMode, Args: words[4:]}
	if len(w.Args) > 0 {
		word := w.Args[0]
		mode := protocol.Nearest(word, []string{string(TaskMode), string(BatchMode)})
		switch slips := protocol.Distance(word, mode); {
		case slips == 0:
			w.Mode, w.Args = Mode(mode), w.Args[1:]
		case slips == 1 && !strings.HasPrefix(word, "-"):
			return w, fmt.Errorf("unknown receive mode %s; did you mean `%s`? If it is an argument for the agent, "+
				"put `task` before it", protocol.Quote(word), mode)
		}
	}
	w.Later = directive == "window-invisible"
	if len(w.Args) > 0 && slices.Contains([]string{"forward-only", "back-one", "back-all"}, w.Args[0]) {
		w.Later = true
		w.SendsBack = w.Args[0] != "forward-only"
		w.Args = w.Args[1:]
	}
	if strings.Contains(w.Agent, "\t") || strings.TrimSpace(w.Agent) != w.Agent {
		return w, errors.New("the agent's name holds a tab, or starts or ends with a space")
	}
	if err := checkRoleName(w.Role); err != nil {
		return w, err
	}
	return w, checkWorktreeName(w.Worktree)
}

func checkRoleName(name string) error {
	switch {
	case len(name) > protocol.MaxRoleName:
		return fmt.Errorf("the role's name has %d bytes; the limit is %d", len(name), protocol.MaxRoleName)
	case strings.Contains(name, "_"):
		return fmt.Errorf("role %s has an underscore, which separates the parts of file names; write %s",
			protocol.Quote(name), protocol.Quote(strings.ReplaceAll(name, "_", "-")))
	case !spelledWith(name, "-"):
		return fmt.Errorf("role %s may have only letters, digits and `-`", protocol.Quote(name))
	case strings.EqualFold(name, protocol.Operator):
		return errors.New("the role `operator` is reserved for what `swarmbox send` queues; choose another name")
	}
	return nil
}

func checkWorktreeName(name string) error {
	switch {
	case strings.ContainsAny(name, `/\`) || strings.HasPrefix(name, ".") || strings.Contains(name, ".."):
		return fmt.Errorf("worktree %s is a path; give a plain name, or `master` for the project root",
			protocol.Quote(name))
	case len(name) > 200 || !spelledWith(name, "-_.+@") || strings.HasSuffix(name, ".") ||
		strings.HasSuffix(name, ".lock"):
		return fmt.Errorf("worktree %s cannot name a branch; use letters, digits and `-`", protocol.Quote(name))
	}
	return nil
}

func spelledWith(name, punctuation string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsMark(r) && !unicode.IsDigit(r) &&
			!strings.ContainsRune(punctuation, r)
	})
}

func (w Window) clash(earlier []Window) error {
	for _, other := range earlier {
		if other.Role == w.Role {
			return fmt.Errorf("role %s is repeated from line %d; each role needs its own name",
				protocol.Quote(w.Role), other.Line)
		}
		for _, pair := range [][2]string{{other.Role, w.Role}, {other.Worktree, w.Worktree}} {
			if pair[0] != pair[1] && strings.EqualFold(pair[0], pair[1]) {
				return fmt.Errorf("%s differs from %s on line %d only in case, which a Mac ignores; "+
					"rename one", protocol.Quote(pair[1]), protocol.Quote(pair[0]), other.Line)
			}
		}
		if other.Worktree == w.Worktree && !w.InRoot() {
			return fmt.Errorf("worktree %s is repeated from line %d; only `master` can be shared",
				protocol.Quote(w.Worktree), other.Line)
		}
	}
	return nil
}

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
