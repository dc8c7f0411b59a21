package launcher

import (
	"os"
	"path/filepath"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/setup"
	"swarmbox/gitcli"
	"swarmbox/protocol/project"
)

// Install is `swarmbox install`.
func Install(env *cli.Env) error {
	flags := env.Flags()
	force := flags.Bool("force", false, "")
	operands, err := flags.Operands(1, 1)
	if err != nil {
		return err
	}
	self, err := cli.Self()
	if err != nil {
		return err
	}
	dir := env.Abs(operands[0])
	if err := checkSwarmForge(dir); err != nil {
		return err
	}
	names := setup.LinkNames()
	// SwarmForge's launcher starts the daemon by this name, and runs the other
	// .bb files with Babashka.
	if _, err := os.Lstat(filepath.Join(dir, setup.DaemonLink+".bb")); err == nil && *force {
		names = append(names, setup.DaemonLink+".bb")
	}
	var others []string
	for _, name := range names {
		path := filepath.Join(dir, name)
		if info, err := os.Lstat(path); err == nil && (info.IsDir() || !*force && !isOurs(path, self)) {
			others = append(others, name)
		}
	}
	if len(others) > 0 {
		return cli.Failf("Nothing was changed: %s already has %s.\n"+
			"`swarmbox install --force` replaces files (but no folder).", dir, strings.Join(others, ", "))
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	if err := setup.Link(dir, self, names); err != nil {
		return err
	}
	env.Sayf("Linked %s in %s to %s.", cli.Count(len(names), "name"), dir, self)
	return hide(env, dir, names)
}

// checkSwarmForge refuses the folders in which links would break SwarmForge's launcher.
func checkSwarmForge(dir string) error {
	has := func(name string) bool { return project.Exists(filepath.Join(dir, name)) }
	if has("pack_web.bb") {
		return cli.Failf("Nothing was changed: %s holds SwarmForge's later launcher, "+
			"whose dashboard and approvals need its own helpers.\nRun `swarmbox up` in place of `./swarm`.", dir)
	}
	// A pack's ./swarm fetches its scripts only while their folder is missing.
	isScripts := strings.HasSuffix(filepath.Clean(dir), "/"+project.ConfigDir+"/scripts")
	if isScripts && has("../../swarm") && !has("swarmforge.sh") {
		return cli.Failf("Nothing was changed: `./swarm` has not fetched its scripts to %s yet, "+
			"and then never would.\nRun `./swarm` once, stop it, and install again. "+
			"Or run `swarmbox up`, which needs no install.", dir)
	}
	return nil
}

// isOurs recognises a link to this binary, or to one in an earlier place.
func isOurs(path, self string) bool {
	target, _ := os.Readlink(path)
	return filepath.Base(target) == setup.BinaryName || project.SameFile(path, self)
}

// hide keeps links that are made inside a repository out of its commits.
func hide(env *cli.Env, dir string, names []string) error {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	repo := gitcli.Repo{Dir: dir}
	layout, err := repo.Layout()
	if err != nil {
		return nil // no repository, or no git to commit them with
	}
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = strings.TrimPrefix(filepath.Join(dir, name), layout.Top+"/")
	}
	if tracked, _ := repo.Tracked(names...); len(tracked) > 0 {
		env.Warnf("git tracks %s here, so the links show as changes that an agent could commit.\n"+
			"Untrack them in that folder, and commit: git rm --cached %s",
			cli.Count(len(tracked), "file"), strings.Join(tracked, " "))
	}
	return layout.Exclude(paths...)
}
