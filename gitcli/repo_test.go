package gitcli

import (
	"os"
	"strings"
	"testing"
)

func TestACommondirInTheMainCheckoutIsNotObeyed(t *testing.T) {
	root, other := Repo{Dir: t.TempDir()}, Repo{Dir: t.TempDir()}
	for r, command := range map[*Repo]string{&root: "ours", &other: "theirs"} {
		if r.Do("init") != nil || r.Do("config", "swarmbox.notify", command) != nil {
			t.Fatal("cannot make a repository")
		}
	}
	late := root.Command("config", "swarmbox.notify")
	if err := os.WriteFile(root.Dir+"/.git/commondir", []byte(other.Dir+"/.git\n"), 0o666); err != nil {
		t.Fatal(err)
	}
	if out, err := late.Output(); err != nil || string(out) != "ours\n" {
		t.Errorf("a git that was about to start read %q, %v", out, err)
	}
	if value, err := root.Setting("swarmbox.notify"); err == nil || !strings.Contains(err.Error(), "delete that file") {
		t.Errorf("got %q, %v", value, err)
	}
}
