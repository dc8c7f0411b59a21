package setup

import (
	"os"
	"path/filepath"
	"strings"

	"swarmbox/protocol/project"
)

// branchFile names the branch that the root was on at the last launch. It lies
// with the mail, which `git clean` spares.
const branchFile = project.RuntimeDir + "/handoffs/branch"

// RecordBranch notes the branch that roles in the root merge on: "" for a
// detached HEAD.
func RecordBranch(root, branch string) error {
	top, err := os.OpenRoot(root)
	if err != nil {
		return err
	}
	defer top.Close()
	if err := top.WriteFile(branchFile+".new", []byte(branch+"\n"), 0o666); err != nil {
		return err
	}
	return top.Rename(branchFile+".new", branchFile)
}

// RecordedBranch returns what RecordBranch noted. Other launchers note nothing.
func RecordedBranch(root string) (branch string, known bool) {
	data, err := project.ReadConfig(filepath.Join(root, branchFile))
	return strings.TrimSpace(string(data)), err == nil
}
