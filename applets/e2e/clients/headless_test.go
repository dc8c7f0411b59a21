//go:build clients && linux

package clients_test

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"swarmbox/applets/internal/clients"
	"swarmbox/applets/internal/setup"
)

func subjectNamed(name string) subject {
	all := subjects()
	return all[slices.IndexFunc(all, func(c subject) bool { return c.name == name })]
}

// wantPrompts requires the full text of the prompts in a request, and not as the
// result of a tool.
func (s *swarm) wantPrompts(t turn) {
	s.Helper()
	for _, text := range []string{rolePrompt, "# Constitution"} {
		elsewhere := strings.Join(t.results, "")
		if s.name != "gemini" { // which gets them in a message
			elsewhere += t.said
		}
		if strings.Count(t.request, text) <= strings.Count(elsewhere, text) {
			s.Errorf("%q is not in the model's instructions", text)
		}
	}
}

// TestHeadless reads each client's report of a run that ends well, and of each
// outage. With -update it keeps the output for the reader's own test.
func TestHeadless(t *testing.T) {
	for _, c := range subjects() {
		for name, status := range map[string]int{"done": 0, "refused": 400, "login": 401, "limit": 429, "overload": 529} {
			t.Run(c.name+"/"+name, func(t *testing.T) {
				s := prepare(t, c.impatient(), layout{folder: "project", worktree: "coder", trusted: true,
					settings: "confine off\n"})
				s.run(s.root, "", "swarmbox", "prepare")
				s.setModel(func(t turn) reply {
					if len(t.results) == 0 {
						return s.shell("git status")
					}
					return reply{status: status, text: "API Error: 429, usage limit reached."}
				})
				output, code := s.headless("Do the work.")
				if *update {
					text := strings.ReplaceAll(string(output), s.dir, "/home/user")
					s.writeAll("../../../testdata/headless", map[string]string{c.name + "/" + name + ".jsonl": text})
				}
				client, _ := clients.Lookup(c.name)
				reader := client.NewReader(time.Now)
				reader.Write(output)
				report := reader.Report(code)
				want := map[int]clients.Outage{400: clients.Unexplained,
					401: clients.Login, 429: clients.Limit, 529: clients.Overload}[status]
				if (code != 0) != (status != 0) || report.Outage != want {
					t.Errorf("it ended with %d: %+v", code, report)
				}
				if status == 429 && client.LastTurn != nil && !report.Reset.Equal(limitEnds) {
					t.Errorf("the limit ends at %v, not %v", limitEnds, report.Reset)
				}
				s.wantPrompts(s.heard("Do the work."))
			})
		}
	}
}

// impatient returns the client with its own retries cut short, where they can be.
func (c subject) impatient() subject {
	switch c.name {
	case "claude":
		// Only a subscription is told when its limit ends.
		c.env = func(api string) []string {
			return []string{"ANTHROPIC_BASE_URL=" + api, "CLAUDE_CODE_OAUTH_TOKEN=mock",
				"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "CLAUDE_CODE_MAX_RETRIES=0"}
		}
	case "codex":
		c.extra += " -c model_providers.mock.request_max_retries=0 -c model_providers.mock.stream_max_retries=0"
	}
	return c
}

// headless runs the coder's client once, and returns its output.
func (s *swarm) headless(work string) (output []byte, exitCode int) {
	s.Helper()
	for _, variable := range s.environment {
		name, value, _ := strings.Cut(variable, "=")
		s.Setenv(name, value)
	}
	plan, err := setup.ReadRoles(s.root)
	if err != nil {
		s.Fatal(err)
	}
	command, err := plan.HeadlessCommand(plan.Roles[0], nil)
	if err != nil {
		s.Fatal(err)
	}
	// The helpers' links lead to this test's binary.
	helpers := s.dir + "/helpers"
	s.run(s.dir, "", "swarmbox", "install", helpers)
	args, variables := command.Args, append(command.Variables, "PATH="+helpers+":"+os.Getenv("PATH"))

	ctx, cancel := context.WithTimeout(s.Context(), 150*time.Second)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = s.worktree, variables, strings.NewReader(work), &stderr
	cmd.WaitDelay = time.Second
	output, err = cmd.Output()
	if err != nil {
		s.Logf("%v: %.600s", err, stderr.String())
	}
	return output, cmd.ProcessState.ExitCode()
}
