// Package helpers holds the commands that agents run: send, ready, done and merge.
package helpers

import (
	"strings"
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
		failure := flags.String("fail", "", "")
		ref, err := flags.Optional()
		if err != nil {
			return err
		}
		reason := strings.Join(strings.Fields(*failure), " ")
		if err := protocol.CheckLine(reason, protocol.MaxReason); flags.Given("fail") && err != nil {
			return cli.Usagef("the reason after --fail %v", err)
		}
		return receive(env, mode, *asJSON, func(r *agent.Receiver) error { return r.Done(ref, reason, *wait) })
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
