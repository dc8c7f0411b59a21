package pane

import (
	"encoding/binary"
	"strings"
	"testing"
)

// onMacOS makes a terminal in line mode from a chain of command lines, each the
// parent of the next, as macOS would describe it.
func onMacOS(commands ...string) terminal {
	var members []groupMember
	for i, command := range commands {
		args := strings.Fields(command)
		procargs := binary.NativeEndian.AppendUint32(nil, uint32(len(args)))
		procargs = append(procargs, "/bin/program\x00\x00\x00"+strings.Join(args, "\x00")+"\x00HOME=/\x00"...)
		members = append(members, groupMember{pid: i + 1, parent: i, procargs: procargs})
	}
	front := describeGroup(1, members)
	return terminal{lineMode: true, echo: true, reader: findReader(false, front), front: front}
}

func TestJudgeOnMacOS(t *testing.T) {
	client := onMacOS("claude", "zsh")
	client.lineMode = false
	for name, c := range map[string]struct {
		terminal terminal
		screen   string
		want     State
	}{
		"cat":                       {onMacOS("cat"), "@", Idle},
		"cat of something else":     {onMacOS("cat fifo"), "@", Busy},
		"a read loop":               {onMacOS("/bin/zsh agent"), "@", Idle},
		"a read loop in a wrapper":  {onMacOS("caffeinate dash agent", "dash agent"), "@", Idle},
		"a read loop at a question": {onMacOS("sh agent"), "Delete? [Y/n] @", Dialog},
		"a script at work":          {onMacOS("sh agent", "sleep 100"), "@", Busy},
		"a program with no sign":    {onMacOS("python3 agent.py"), "@", Busy},
		"a program with a sign":     {onMacOS("python3 agent.py"), "coder> @", Idle},
		"a client that is loading":  {onMacOS("node /bin/gemini"), "@", Starting},
		"a login shell":             {onMacOS("-zsh"), "@", Shell},
		"a client's own shell":      {client, "──\n❯ @\n──", Idle},
	} {
		if v := Judge(drawn("agent", c.terminal, c.screen)); v.State != c.want {
			t.Errorf("%s: verdict %+v, want %s", name, v, c.want)
		}
	}
}

func TestAProcessWithHiddenArgumentsGoesByItsName(t *testing.T) {
	if args := (groupMember{name: "sudo"}).args(); len(args) != 1 || args[0] != "sudo" {
		t.Errorf("got %q", args)
	}
}
