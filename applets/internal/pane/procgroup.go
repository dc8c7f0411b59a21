package pane

import (
	"encoding/binary"
	"slices"
	"strings"
)

// A groupMember is all that macOS tells about a process without cgo. What
// follows from it is worked out in this portable file, to be tested everywhere.
type groupMember struct {
	pid, parent int
	name        string
	procargs    []byte // the sysctl kern.procargs2
}

// describeGroup describes the foreground group that the process leader leads.
func describeGroup(leader int, members []groupMember) []process {
	var front []process
	for _, m := range members {
		args := m.args()
		front = append(front, process{
			args: args,
			// Descriptors cannot be seen. An interactive shell leads its group, so
			// one that does not was started by a client, on a pipe.
			onTTY:   m.pid == leader || !takesCommands(args),
			mayPoll: true,
			parent:  slices.ContainsFunc(members, func(other groupMember) bool { return other.parent == m.pid }),
		})
	}
	return front
}

// args parses procargs: a count, the program's path, padding, and that many strings.
func (m groupMember) args() []string {
	if len(m.procargs) < 4 {
		return []string{m.name}
	}
	count := int(binary.NativeEndian.Uint32(m.procargs))
	_, rest, _ := strings.Cut(string(m.procargs[4:]), "\x00")
	args := strings.Split(strings.TrimLeft(rest, "\x00"), "\x00")
	return args[:min(count, len(args))]
}
