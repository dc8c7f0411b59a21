package launcher

import (
	"bytes"
	"slices"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/landing"
	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/setup"
	"swarmbox/protocol"
	"swarmbox/protocol/project"
)

// tryTip runs `setup` and the check on the branch before any agent is paid for, unless they have
// passed there. If they fail, it returns that as failure; the swarm is started all the same, and waits.
func (l *launch) tryTip() (failure, err error) {
	if !l.willLand() || l.Parsed.Check == "" || !slices.Contains(l.Share(l.Local), l.Root) {
		return nil, nil
	}
	ctx, stop := cli.UntilStopped()
	defer stop()
	began, shown := time.Now(), &progress{env: l.env, branch: l.Parsed.Land}
	check, err := landing.TryTip(ctx, l.Project, l.Parsed, shown)
	switch {
	case ctx.Err() != nil:
		return nil, &cli.Failure{Code: 130, Message: "Interrupted. Nothing more was started."}
	case err != nil:
		return nil, err
	case check.Failure != "":
		return cli.Failf("\nIn a fresh clone of %s, `%s` %s. Its output ends:\n%s\n"+
			"The swarm is up, and starts no task until that passes. All of the output: %s\n"+
			"Mend the branch, or mend %s and run `swarmbox up`, or give the swarm the job: swarmbox send --mend FILE",
			l.Parsed.Land, check.Command, check.Failure, protocol.Indent("  ", check.Tail), check.Log,
			setup.ConfigPath("", project.SettingsFile)), nil
	case !shown.last.IsZero():
		l.env.Sayf("It passed, in %s.", cli.Age(time.Since(began)))
	}
	return nil, nil
}

// A progress shows a line of a check's output from time to time.
type progress struct {
	env    *cli.Env
	branch string
	last   time.Time
	tail   process.Tail
}

func (p *progress) Write(data []byte) (int, error) {
	_, _ = p.tail.Write(data) // which never fails
	if p.last.IsZero() {
		p.env.Sayf("Checking %s in a fresh clone.", p.branch)
	}
	if bytes.HasPrefix(data, []byte(landing.Prompt)) || time.Since(p.last) > 5*time.Second {
		p.last = time.Now()
		p.env.Sayf("  %s", cli.Clip(p.tail.String(), 100))
	}
	return len(data), nil
}
