// Package helpers holds the commands that agents run: send, ready, done and merge.
package helpers

import (
	"maps"
	"time"

	"swarmbox/applets/internal/agent"
	"swarmbox/applets/internal/cli"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
)

// Send is swarm_handoff.sh.
func Send(env *cli.Env) error {
	flags := env.Flags()
	asJSON := flags.Bool("json", false, "")
	operands, err := flags.Operands(1, 1)
	if err != nil {
		return err
	}
	out := &report{env: env, asJSON: *asJSON}
	a, err := agent.Identify(env, "Unknown sender role")
	if err == nil {
		err = a.Send(operands[0], out)
	}
	return out.close(err)
}

// Ready returns ready_for_next.sh for one receive mode, or for "" the role's own.
func Ready(mode config.Mode) func(*cli.Env) error {
	return func(env *cli.Env) error {
		flags := env.Flags()
		asJSON := flags.Bool("json", false, "")
		wait := waitFlag(flags)
		if err := flags.None(); err != nil {
			return err
		}
		return receive(env, mode, *asJSON, func(r *agent.Receiver) error { return r.Ready(*wait) })
	}
}

// Done returns done_with_current.sh for one receive mode, or for "" the role's own.
func Done(mode config.Mode) func(*cli.Env) error {
	return func(env *cli.Env) error {
		flags := env.Flags()
		asJSON := flags.Bool("json", false, "")
		wait := waitFlag(flags)
		end, err := parseEnding(flags)
		if err != nil {
			return err
		}
		return receive(env, mode, *asJSON, func(r *agent.Receiver) error { return r.Done(end, *wait) })
	}
}

func receive(env *cli.Env, mode config.Mode, asJSON bool, do func(*agent.Receiver) error) error {
	out := &report{env: env, asJSON: asJSON}
	a, err := agent.Identify(env, "Unknown role")
	if err != nil {
		return out.close(err)
	}
	r, err := a.Receiver(mode, out)
	if err != nil {
		return out.close(err)
	}
	return out.close(do(r))
}

func waitFlag(flags cli.Flags) *time.Duration {
	wait := new(time.Duration)
	flags.BoolFunc("wait", "", func(text string) (err error) {
		*wait = agent.Forever
		if text != "true" {
			*wait, err = protocol.ParseDuration(text)
		}
		return err
	})
	return wait
}

func parseEnding(flags cli.Flags) (end agent.Ending, err error) {
	texts := map[string]*string{}
	nouns := map[string]string{"pass": "note", "back": "reason", "ask": "question", "fail": "reason"}
	for name := range nouns {
		texts[name] = flags.String(name, "", "")
	}
	flags.StringVar(&end.To, "to", "", "")
	flags.StringVar(&end.Title, "title", "", "")
	if end.Ref, err = flags.Optional(); err != nil {
		return end, err
	}
	maps.DeleteFunc(texts, func(name string, _ *string) bool { return !flags.Given(name) })
	if len(texts) > 1 {
		return end, cli.Usagef("give only one of --pass, --back, --ask and --fail")
	}
	if flags.Given("to") && !flags.Given("back") {
		return end, cli.Usagef("--to goes only with --back; --pass always goes to the next role")
	}
	if end.Title = protocol.OneLine(end.Title); flags.Given("title") {
		if err := protocol.CheckLine(end.Title, protocol.MaxTitle); err != nil {
			return end, cli.Usagef("the text after --title %v", err)
		}
		if !flags.Given("pass") {
			return end, cli.Usagef("--title goes only with --pass")
		}
	}
	for name, text := range texts {
		if name == "fail" {
			end.Failure = protocol.OneLine(*text)
			err = protocol.CheckLine(end.Failure, protocol.MaxReason)
		} else {
			end.Action = protocol.Action(name)
			end.Note, err = protocol.CleanNote(*text)
		}
		if err != nil {
			return end, cli.Usagef("the %s after --%s %v", nouns[name], name, err)
		}
	}
	return end, nil
}
