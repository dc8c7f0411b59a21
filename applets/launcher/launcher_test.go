package launcher

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"swarmbox/applets/internal/setup"
)

func TestOnlyACrashOfAProvenAgentIsRestarted(t *testing.T) {
	for _, c := range []struct {
		code int
		ran  time.Duration
		want bool
	}{
		{1, time.Hour, true},
		{128 + int(syscall.SIGKILL), time.Minute, true},
		{1, 59 * time.Second, false},
		{0, time.Hour, false},
		{128 + int(syscall.SIGINT), time.Hour, false},
	} {
		if got := shouldRestart(c.code, c.ran); got != c.want {
			t.Errorf("status %d after %v: got %v", c.code, c.ran, got)
		}
	}
}

// The constitution is all that an agent is told, whatever the settings are.
func TestTheConstitutionCoversWhatTheHelpersPrint(t *testing.T) {
	text := packs()[1].files("cat", nil)[setup.ConstitutionFile]
	wanted := []string{"NO_TASK", "MAIL_WAITING", "BATCH_ITEM", "MERGE_ONLY", "AUDIT_REQUIRED", "merge_and_process",
		"REQUEST", "HISTORY", "REWORK", "TO_END", "--pass", "--back", "--ask", "--fail"}
	for _, word := range wanted {
		if !strings.Contains(text, word) {
			t.Errorf("it lacks %q", word)
		}
	}
}
