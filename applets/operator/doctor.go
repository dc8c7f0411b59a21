package operator

import (
	"fmt"
	"slices"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/health"
)

// Doctor is `swarmbox doctor`.
func Doctor(env *cli.Env) error {
	flags := env.Flags()
	fix := flags.Bool("fix", false, "")
	asJSON := flags.Bool("json", false, "")
	if err := flags.None(); err != nil {
		return err
	}
	findings := examine(env)
	if *fix {
		findings = mend(env, findings)
	}
	var err error
	healthy := !slices.ContainsFunc(findings, func(f health.Finding) bool { return f.Level == health.Fault })
	if *asJSON {
		err = printFindingsJSON(env, healthy, findings)
	} else {
		err = printFindings(env, findings)
	}
	if err == nil && !healthy {
		return &cli.Failure{Code: 1}
	}
	return err
}

// mend makes the repairs, and then looks again: what it reports as left is what
// is there, not what it expected.
func mend(env *cli.Env, findings []health.Finding) (report []health.Finding) {
	refusals := map[string]string{}
	for _, f := range findings {
		if f.Mend == nil {
			continue
		}
		if err := f.Mend(); err != nil {
			refusals[f.Cause] = err.Error()
			continue
		}
		f.Level = health.Fixed
		report = append(report, f)
	}
	left := examine(env)
	for i, f := range left {
		if refusal, ok := refusals[f.Cause]; ok {
			left[i].Fix = ""
			left[i].Remedy = refusal
		}
	}
	return append(report, left...)
}

func printFindings(env *cli.Env, findings []health.Finding) error {
	room, _ := env.Size()
	painter := env.Painter(env.Stdout)
	colours := map[health.Level]cli.Colour{
		health.Sound: cli.Green, health.Note: cli.Yellow, health.Fault: cli.Red, health.Fixed: cli.Cyan,
	}
	const indent = "       "
	var lines []string
	for _, f := range findings {
		text := cli.Paragraph(indent, string(f.Kind)+": "+strings.TrimSuffix(f.Text(), "\n"), room)
		text[0] = painter.Paint(colours[f.Level], fmt.Sprintf("%-*s", len(indent), f.Level)) + text[0][len(indent):]
		lines = append(lines, text...)
		switch {
		case f.Level == health.Fixed:
			lines = append(lines, cli.Paragraph(indent+"done: ", f.Fix, room)...)
		case f.Fix != "":
			lines = append(lines, cli.Paragraph(indent+"--fix would ", f.Fix, room)...)
		case f.Remedy != "":
			lines = append(lines, cli.Paragraph(indent, f.Remedy, room)...)
		}
	}
	return env.PrintLines(lines)
}

func printFindingsJSON(env *cli.Env, healthy bool, findings []health.Finding) error {
	type row struct {
		Subject health.Kind `json:"subject"`
		Verdict string      `json:"verdict"`
		Detail  string      `json:"detail"`
		Fix     string      `json:"fix,omitempty"`
		Advice  string      `json:"advice,omitempty"`
	}
	var rows []row
	for _, f := range findings {
		rows = append(rows, row{Subject: f.Kind, Verdict: f.Level.String(), Detail: f.Text(),
			Fix: f.Fix, Advice: f.Remedy})
	}
	return env.PrintJSON(struct {
		Healthy  bool  `json:"healthy"`
		Findings []row `json:"findings"`
	}{healthy, rows})
}
