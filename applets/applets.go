// Package applets is the table of the programs in the binary, and picks the one
// to run.
package applets

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/protocol"
)

const program = "swarmbox"

// Main runs the applet that the program's name, or else its first argument,
// names, and returns the exit code.
func Main(version string, args []string) int {
	// A folder that was deleted under us leaves only the absolute paths to go by.
	dir, err := syscall.Getwd()
	if err != nil {
		dir = "/"
	}
	env := &cli.Env{Dir: dir, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Getenv: os.Getenv,
		Now: time.Now, Version: strings.TrimSpace(version)}
	if len(args) == 0 {
		args = []string{program}
	}
	if applet, ok := lookup(filepath.Base(args[0])); ok {
		env.Name, env.Args = filepath.Base(args[0]), args[1:]
		return cli.Run(applet, env)
	}
	args = args[1:]
	switch {
	case len(args) == 0, len(args) == 1 && isHelp(args[0]):
		fmt.Fprint(env.Stdout, overview())
		return 0
	case isHelp(args[0]):
		args = []string{args[1], "--help"}
	case args[0] == "--version":
		args[0] = "version"
	}
	applet, ok := lookup(args[0])
	if !ok {
		env.Notef("%s: unknown command %s; did you mean `%s`?\n`%[1]s` alone lists the commands.",
			program, protocol.Quote(args[0]), protocol.Nearest(args[0], listedNames()))
		return 1
	}
	env.Name, env.Args = program+" "+applet.Name, args[1:]
	return cli.Run(applet, env)
}

func isHelp(word string) bool { return word == "help" || word == "--help" || word == "-h" }

func stem(name string) string { return strings.TrimSuffix(strings.TrimSuffix(name, ".sh"), ".bb") }

func lookup(name string) (cli.Applet, bool) {
	for _, g := range groups() {
		for _, applet := range g.applets {
			if stem(applet.Name) == stem(name) {
				return applet, true
			}
		}
	}
	return cli.Applet{}, false
}

func listedNames() (names []string) {
	for _, g := range groups() {
		for _, applet := range g.applets {
			if g.title != "" {
				names = append(names, applet.Name)
			}
		}
	}
	return names
}

func overview() string {
	text := "swarmbox passes commits and notes between coding agents, through durable queues.\n"
	for _, g := range groups() {
		if g.title == "" {
			continue
		}
		text += "\n" + g.title + "\n"
		for _, applet := range g.applets {
			if !strings.HasSuffix(applet.Name, "_task.sh") && !strings.HasSuffix(applet.Name, "_batch.sh") {
				text += fmt.Sprintf("  %-*s  %s\n", g.width, applet.Name, applet.Summary)
			}
		}
	}
	return text + "\nUsage: swarmbox COMMAND [ARGUMENTS]. Each command explains itself with --help.\n"
}

func version(env *cli.Env) error {
	if err := env.Flags().None(); err != nil {
		return err
	}
	_, err := fmt.Fprintln(env.Stdout, env.Version)
	return err
}
