package applets

import (
	"fmt"
	"slices"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/clients"
	"swarmbox/applets/launcher"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/task"
)

// Both scripts ask the binary, so the logic is written once and role names are
// always the current ones. With no answer they complete file names.
const (
	bashCompletion = `_swarmbox() {
	local typed=("${COMP_WORDS[@]:1:COMP_CWORD}") # before IFS is set, or a Mac's bash 3.2 joins them
	local IFS=$'\n'
	COMPREPLY=($(swarmbox complete-word -- "${typed[@]}" 2>/dev/null))
}
complete -o default -F _swarmbox swarmbox
`
	zshCompletion = `#compdef swarmbox
_swarmbox() {
	local -a found
	found=(${(f)"$(swarmbox complete-word -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
	if (( $#found )); then compadd -- $found; else _files; fi
}
if [[ $funcstack[1] == _swarmbox ]]; then
	_swarmbox
else
	(( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i }
	compdef _swarmbox swarmbox
fi
`
)

func completion(env *cli.Env) error {
	operands, err := env.Flags().Operands(1, 1)
	if err != nil {
		return err
	}
	script, ok := map[string]string{"bash": bashCompletion, "zsh": zshCompletion}[operands[0]]
	if !ok {
		return cli.Usagef("there are no completions for %s", protocol.Quote(operands[0]))
	}
	_, err = fmt.Fprint(env.Stdout, script)
	return err
}

// completeWord prints what the last of the words could become.
func completeWord(env *cli.Env) error {
	flags := env.Flags()
	if err := flags.Parse(env.Args); err != nil || flags.NArg() == 0 {
		return err
	}
	words := flags.Args()
	word := words[len(words)-1]
	// In a list of roles, only the last is being typed.
	listed := word[:strings.LastIndex(word, ",")+1]
	for _, choice := range choices(env, words[:len(words)-1], word) {
		// bash would run whatever else a role's name held.
		if strings.HasPrefix(listed+choice, word) && config.ShellWord(choice) == choice {
			env.Sayf("%s%s", listed, choice)
		}
	}
	return nil
}

// taskNames returns the open tasks, and a screenful of those that ended last.
func taskNames(env *cli.Env) (names []string) {
	proj, err := env.WholeProject("")
	if err != nil {
		return nil
	}
	board, _ := task.Read(proj, 50) // a completion has nowhere to say what went wrong
	for _, s := range board.Tasks {
		names = append(names, s.Name)
	}
	return names
}

func choices(env *cli.Env, before []string, word string) []string {
	if len(before) == 0 || len(before) == 1 && isHelp(before[0]) {
		return listedNames()
	}
	applet, _ := lookup(before[0])
	switch previous := before[len(before)-1]; {
	case slices.Contains(before, "--"):
		return nil
	case strings.HasPrefix(word, "-"):
		separates := func(r rune) bool { return strings.ContainsRune(" []()|=", r) }
		options := strings.FieldsFunc(applet.Args+" --help", separates)
		return slices.DeleteFunc(options, func(option string) bool {
			return !strings.HasPrefix(option, "--") || option == "--"
		})
	case previous == "--agent":
		return clients.Names()
	case previous == "init":
		return launcher.PackNames()
	case previous == "completion":
		return []string{"bash", "zsh"}
	case previous == "--to", previous == "--roles", previous == "attach", previous == "work":
		if proj, err := env.Project(""); err == nil {
			return proj.Roles.Names()
		}
	case strings.HasPrefix(strings.TrimPrefix(applet.Args, "["), "TASK") && len(before) == 1:
		return taskNames(env)
	}
	return nil
}
