package operator

import (
	"fmt"
	"slices"

	"swarmbox/applets/internal/cli"
)

// A finding is the result of one of doctor's checks.
type finding struct {
	Subject string  `json:"subject"`
	Verdict verdict `json:"verdict"`
	Detail  string  `json:"detail"`
	Fix     string  `json:"fix,omitempty"`    // what --fix does
	Advice  string  `json:"advice,omitempty"` // what a person must do, where it cannot

	mend func() error
}

type verdict string

const (
	sound verdict = "ok"
	noted verdict = "note"
	fault verdict = "fault"
	fixed verdict = "fixed"
)

// Doctor is `swarmbox doctor`.
func Doctor(env *cli.Env) error {
	flags := env.Flags()
	fix, asJSON := flags.Bool("fix", false, ""), flags.Bool("json", false, "")
	if err := flags.None(); err != nil {
		return err
	}
	findings := examine(env)
	if *fix {
		findings = mend(env, findings)
	}
	var err error
	healthy := !slices.ContainsFunc(findings, func(f finding) bool { return f.Verdict == fault })
	if *asJSON {
		err = env.PrintJSON(struct {
			Healthy  bool      `json:"healthy"`
			Findings []finding `json:"findings"`
		}{healthy, findings})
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
func mend(env *cli.Env, findings []finding) (report []finding) {
	refusals := map[string]string{}
	for _, f := range findings {
		if f.mend == nil {
			continue
		} else if err := f.mend(); err != nil {
			refusals[f.Detail] = err.Error()
			continue
		}
		f.Verdict = fixed
		report = append(report, f)
	}
	left := examine(env)
	for i, f := range left {
		if refusal, ok := refusals[f.Detail]; ok {
			left[i].Fix, left[i].Advice = "", refusal
		}
	}
	return append(report, left...)
}

func printFindings(env *cli.Env, findings []finding) error {
	room, _ := env.Size()
	painter, colours := env.Painter(env.Stdout), map[verdict]cli.Colour{sound: cli.Green, noted: cli.Yellow, fault: cli.Red, fixed: cli.Cyan}
	const indent = "       "
	var lines []string
	for _, f := range findings {
		text := paragraph(indent, f.Subject+": "+f.Detail, room)
		text[0] = painter.Paint(colours[f.Verdict], fmt.Sprintf("%-*s", len(indent), f.Verdict)) + text[0][len(indent):]
		lines = append(lines, text...)
		if f.Verdict == fixed {
			lines = append(lines, paragraph(indent+"done: ", f.Fix, room)...)
		} else if f.Fix != "" {
			lines = append(lines, paragraph(indent+"--fix would ", f.Fix, room)...)
		} else if f.Advice != "" {
			lines = append(lines, paragraph(indent, f.Advice, room)...)
		}
	}
	return printLines(env, lines)
}
