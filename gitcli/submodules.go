package gitcli

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// UpdateSubmodules brings the checkout's submodules to the commits that its index
// pins, and clones those that it lacks. Without a .gitmodules it runs no git.
func (r Repo) UpdateSubmodules() error { return r.UpdateSubmodulesSince("") }

// UpdateSubmodulesSince leaves alone the submodules that a commit pins as the
// index does: in a person's checkout, they may be elsewhere on purpose.
func (r Repo) UpdateSubmodulesSince(commit string) error {
	if !exists(filepath.Join(r.Dir, ".gitmodules")) {
		return nil
	}
	// It fails for a file that is empty, or has conflicts.
	entries, _ := r.List("config", "--file", ".gitmodules", "-z", "--get-regexp", `^submodule\..*\.path$`)
	var failures []error
	for _, entry := range entries {
		key, path, _ := strings.Cut(entry, "\n")
		pin, _ := r.Run("", "--literal-pathspecs", "ls-files", "--stage", "--", path)
		fields := strings.Fields(pin) // mode, commit, stage, path
		if len(fields) < 3 || fields[0] != "160000" || fields[2] != "0" {
			continue
		}
		if commit != "" {
			if before, _ := r.Run("", "rev-parse", commit+":"+path); before == fields[1] {
				continue
			}
		}
		failures = append(failures, r.updateSubmodule(strings.TrimSuffix(key, ".path"), path))
	}
	return errors.Join(failures...)
}

// updateSubmodule takes the section of the settings that describes the submodule.
func (r Repo) updateSubmodule(section, path string) error {
	mode, err := r.Run("", "config", section+".update")
	if err != nil {
		mode, _ = r.Run("", "config", "--file", ".gitmodules", section+".update") // fails if it is not set
	}
	if mode == "none" {
		return nil
	}
	layout, err := r.Layout()
	if err != nil {
		return err
	}
	update := []string{"-c", "core.hooksPath=/dev/null", "--literal-pathspecs",
		"submodule", "--quiet", "update", "--init", "--checkout"}
	// The main checkout's clone needs no network, and has commits that were never pushed.
	name := strings.TrimPrefix(section, "submodule.")
	clone := filepath.Join(layout.Common, "modules", name)
	url, _ := r.Run("", "config", section+".url") // fails if it was never cloned
	if _, err := os.Stat(clone); err == nil && url != "" && filepath.IsLocal(name) {
		_, missing := os.Lstat(filepath.Join(r.Dir, path, ".git"))
		fromClone := []string{"-c", "protocol.file.allow=always",
			"-c", section + ".url=" + clone, "-c", "url." + clone + ".insteadOf=" + url}
		_ = r.Do(slices.Concat(fromClone, update, []string{"--", path})...) // or else its own address serves
		if missing != nil {
			_ = r.Do("config", "--file", filepath.Join(layout.GitDir, "modules", name, "config"),
				"remote.origin.url", url) // fails if there is still no clone
		}
	}
	return r.Do(append(update, "--recursive", "--", path)...)
}
