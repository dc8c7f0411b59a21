package protocol

import (
	"strconv"
	"strings"
)

// A role is an address. It may have several workers, each with a worktree, a queue
// and an agent of its own. The first has the role's name, and the others are
// named like coder@2.

// WorkerName names a role's nth worker, counting from 1.
func WorkerName(role string, n int) string {
	if n == 1 {
		return role
	}
	return role + "@" + strconv.Itoa(n)
}

// SplitWorker undoes WorkerName.
func SplitWorker(name string) (role string, n int) {
	role, number, _ := strings.Cut(name, "@")
	if n, err := strconv.Atoi(number); err == nil && n > 1 {
		return role, n
	}
	return name, 1
}

// RoleOf returns the role that a worker plays.
func RoleOf(worker string) string {
	role, _ := SplitWorker(worker)
	return role
}
