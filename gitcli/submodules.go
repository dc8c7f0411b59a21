package gitcli

import (
	"cmp"
	"errors"
	"path/filepath"
	"strings"
)

// UpdateSubmodules brings the checkout's submodules to the commits that its index
// pins, and clones those that it lacks. Without a .gitmodules it runs no git.
func (r Repo) UpdateSubmodules() error { return r.UpdateSubmodulesSince("") }

// UpdateSubmodulesSince leaves alone the submodules that a commit pins as the
// index does: in a person's checkout, they may be elsewhere on purpose.
func (r Repo) UpdateSubmodulesSince(commit string) error { return r.updateSubmodules(commit, "") }

// CloneSubmodules is UpdateSubmodules for a clone of the repository in the git folder source.
func (r Repo) CloneSubmodules(source string) error { return r.updateSubmodules("", source) }

func (r Repo) updateSubmodules(commit, source string) error {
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
		failures = append(failures, r.updateSubmodule(strings.TrimSuffix(key, ".path"), path, source))
	}
	return errors.Join(failures...)
}

// updateSubmodule takes the section of the settings that describes the submodule.
func (r Repo) updateSubmodule(section, path, source string) error {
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
	r = r.WithoutHooks()
	update := []string{"--literal-pathspecs", "submodule", "--quiet", "update", "--init", "--checkout", "--", path}
	// The main checkout's clone needs no network, and has commits that were never pushed.
	name := strings.TrimPrefix(section, "submodule.")
	clone := filepath.Join(cmp.Or(source, layout.Common), "modules", name)
	url, _ := r.Run("", "config", "--file", filepath.Join(clone, "config"), "remote.origin.url") // there may be none
	if url != "" && filepath.IsLocal(name) {
		// By an address, since git would link the objects of a path, and both would share one file.
		address := "file://" + strings.ReplaceAll(clone, "%", "%25")
		fromClone := r.With("-c", "protocol.file.allow=always",
			"-c", section+".url="+address, "-c", "url."+address+".insteadOf="+url)
		isNew := !exists(filepath.Join(r.Dir, path, ".git"))
		_ = fromClone.Do(update...) // or else its own address serves
		if isNew {
			_ = r.Do("config", "--file", filepath.Join(layout.GitDir, "modules", name, "config"),
				"remote.origin.url", url) // fails if there is still no clone
		}
	}
	if err := r.Do(update...); err != nil {
		return err
	}
	// The options of this repository's calls may name its remote, which is not the submodule's.
	inner := Repo{Dir: filepath.Join(r.Dir, path)}
	return inner.CloneSubmodules(clone)
}
