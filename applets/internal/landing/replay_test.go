package landing

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"swarmbox/gitcli"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/task"
)

// BenchmarkHolds reviews the last 200 commits of a clone as if each were a task, and prints
// those that would be held. It is how the rules' false alarms are counted:
//
//	REPLAY=path/to/clone CHECK='make test' go test ./applets/internal/landing -run '^$' -bench Holds -benchtime 1x
func BenchmarkHolds(b *testing.B) {
	root, _ := filepath.Abs(os.Getenv("REPLAY"))
	if os.Getenv("REPLAY") == "" {
		b.Skip("REPLAY names no clone")
	}
	proj, settings := &project.Project{Root: root}, config.Settings{Check: os.Getenv("CHECK")}
	l := &Lander{Settings: settings, proj: proj, repo: gitcli.Repo{Dir: root}, checker: newChecker(proj, settings, io.Discard)}
	commits, err := l.repo.Run("", "log", "--first-parent", "-200", "--format=%H %s")
	if err != nil {
		b.Fatal(err)
	}
	held, marked := 0, 0
	for line := range strings.Lines(commits) {
		commit, subject, _ := strings.Cut(strings.TrimSpace(line), " ")
		hold, rewritesTests, err := l.review(task.Change{}, commit+"^", commit)
		switch {
		case err != nil:
			b.Fatal(err)
		case hold != nil:
			held++
			fmt.Printf("%.8s %.60s: %.200s\n", commit, subject, fmt.Sprint(hold.Causes))
		case rewritesTests:
			marked++
		}
	}
	b.ReportMetric(float64(held), "held")
	b.ReportMetric(float64(marked), "marked")
}
