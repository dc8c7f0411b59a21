package delivery

import (
	"os"
	"path"
	"path/filepath"
	"testing"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
)

func TestMailThatIsWithdrawnOnItsWayDoesNotArrive(t *testing.T) {
	root := t.TempDir()
	p := &project.Project{Root: root, Roles: config.Roles{{Name: "coder", Path: root}}}
	if err := os.Mkdir(filepath.Join(root, project.RuntimeDir), 0o777); err != nil {
		t.Fatal(err)
	}
	q, err := queue.Create(p, root)
	if err != nil {
		t.Fatal(err)
	}
	defer q.Close()
	draft := protocol.Draft{Type: protocol.Note, To: []string{"coder"}, Priority: "50", Message: "Stop."}
	name, h := draft.Compose(protocol.Operator, time.Now(), 1)
	if err := q.Dir.Write(queue.OutboxDir+"/"+name, h.Bytes(), 0); err != nil {
		t.Fatal(err)
	}
	c := &Courier{Project: p, Now: time.Now, Report: func(Event) {}, Holds: func(string) bool { return true }}
	c.Route = func(h *protocol.Handoff) ([]Copy, error) {
		if items, err := q.Withdraw(name); len(items) != 1 {
			t.Fatal(items, err)
		}
		return []Copy{{Role: "coder", Handoff: h}}, nil
	}
	c.Serve(root)
	c.Deliver(func() bool { return false })
	if names, err := q.Handoffs(queue.NewDir); len(names) > 0 || err != nil {
		t.Errorf("it arrived as %q (%v)", names, err)
	}
	// A daemon that had looked for the original just before would go on to publish this.
	q.Unstage(h.Get(protocol.ID))
	if names, _ := q.Dir.List(queue.StagedDir); len(names) != 1 || path.Ext(names[0]) != recordExtension {
		t.Errorf("staged are %q", names)
	}
}
