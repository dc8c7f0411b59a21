package protocol

import "time"

// WakeText is typed into an agent's pane when it has mail. It names no
// file, so that the agent takes its mail in queue order.
const WakeText = "You have new handoff mail. If idle, run ready_for_next.sh."

// ReminderText is typed instead for work that the agent has been shown.
const ReminderText = "You have unfinished work. If idle, run ready_for_next.sh."

// A WakeMode is how a role learns that it has mail.
type WakeMode string

const (
	WakeType    WakeMode = "type"    // submit WakeText in the agent's pane
	WakeMessage WakeMode = "message" // show it on tmux's status line
	WakeBell    WakeMode = "bell"    // ring the pane's bell
	WakeOff     WakeMode = "off"
)

// Mail is the state of one role's inbox, from which wake-ups are decided.
type Mail struct {
	Waiting   []string // names of the role's files in inbox/new, in no order
	Current   string   // name of the task or batch in process, if any
	Unseen    bool     // Current was accepted but never printed
	Listening bool     // a helper is blocked in --wait, or `swarmbox work` runs
}

// A WakeReport is the daemon's account of a wake-up that is still owed or
// unanswered. The zero value means that there is none.
type WakeReport struct {
	// Outage is one that the client in the pane has met.
	Outage Outage `json:"outage,omitzero"`

	Hold  string    `json:"hold,omitempty"`  // why the pane is not typed into
	Since time.Time `json:"since,omitzero"`  // when Hold began; without one, the first try
	Tries int       `json:"tries,omitempty"` // wake-ups that went unanswered
	Stuck bool      `json:"stuck,omitempty"` // the tries are used up
	// Frozen says that the hold has lasted for minutes on a screen that stood still.
	Frozen bool `json:"frozen,omitempty"`
}
