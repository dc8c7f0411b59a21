// Package wake tells an agent that it has mail, without ever answering a
// dialog, touching a person's draft or typing into a shell.
//
// It works from state, not from events: a wake-up is owed while the inbox says
// so (schedule.go), and is given when package pane finds the agent idle.
// Otherwise it is held, with a reason, and the pane is looked at again.
//
// Text and Enter are separate steps (submit.go), and Enter follows only a look
// that shows the text alone in the prompt. A daemon that dies between the two
// leaves just that, and the next one presses Enter.
package wake
