package launcher

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/clients"
	"swarmbox/applets/internal/setup"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
)

//go:embed packs
var packFiles embed.FS

// A pack is a ready-made swarm.
type pack struct {
	name  string
	chain []string

	// In the shared shape, where the first role works in the project root:
	tasks     int // how many roles take single tasks; those after them take batches
	returnAll bool
}

// A destination is what init has chosen for tasks to land by. The shared shape has none.
type destination struct{ branch, check, setup, prefix string }

// DemoPack is the pack of scripted agents.
const DemoPack = "demo"

const (
	demoAgent = "demo-agent.sh"
	demoCheck = "! git grep TODO -- ':(glob)*.txt'"
)

func packs() []pack {
	return []pack{
		{name: "solo", chain: []string{"coder"}},
		{name: "two-pack", chain: []string{"coder", "cleaner"}, tasks: 1},
		{name: "four-pack", chain: []string{"specifier", "coder", "refactorer", "architect"}, tasks: 3},
		{name: "six-pack", chain: []string{"specifier", "coder", "cleaner", "architect", "hardender", "QA"},
			tasks: 2, returnAll: true},
		{name: DemoPack, chain: []string{"planner", "builder", "reviewer"}, tasks: 2, returnAll: true},
	}
}

// PackNames lists what `init` can write.
func PackNames() (names []string) {
	for _, p := range packs() {
		names = append(names, p.name)
	}
	return names
}

// Init is `swarmbox init`.
func Init(env *cli.Env) error {
	flags := env.Flags()
	agent := flags.String("agent", "", "")
	check := flags.String("check", "", "")
	setUp := flags.String("setup", "", "")
	branches := flags.Bool("branches", false, "")
	shared := flags.Bool("shared", false, "")
	name, err := flags.Optional()
	if err != nil {
		return err
	}
	at := slices.Index(PackNames(), name)
	if name == "" {
		return cli.Usagef("name a pack: %s", strings.Join(PackNames(), ", "))
	}
	if at < 0 {
		return cli.Usagef("unknown pack %s; %s", protocol.Quote(name), protocol.Suggest(name, PackNames()))
	}
	for flag, value := range map[string]string{"agent": *agent, "check": *check, "setup": *setUp} {
		if err := protocol.CheckLine(value, 4096); flags.Given(flag) && err != nil {
			return cli.Usagef("the %s %v", flag, err)
		}
	}
	p := packs()[at]
	switch {
	case *shared && len(p.chain) == 1:
		return cli.Usagef("%s has no shared shape; leave out --shared", name)
	case *shared && (flags.Given("check") || flags.Given("setup") || *branches):
		return cli.Usagef("--check, --setup and --branches need tasks to land, which they do not in the shared shape")
	}
	root := env.Dir
	layout, noRepository := gitcli.Repo{Dir: root}.Layout()
	if noRepository == nil {
		root = layout.Top
	}
	if *agent, err = chooseAgent(name, *agent); err != nil {
		return err
	}
	var land *destination
	if !*shared {
		land = chooseLanding(root, name, strings.TrimSpace(*setUp), strings.TrimSpace(*check))
	}
	if *branches {
		land.branch, land.prefix = cmp.Or(teamBranch(root), land.branch), "swarm/"
	}
	if err := writePack(env, root, p.files(*agent, land)); err != nil {
		return err
	}
	env.Sayf("Wrote %s to %s: %s, played by %s.",
		name, setup.ConfigPath(root, ""), strings.Join(p.chain, " -> "), *agent)
	if land != nil {
		land.announce(env)
	}
	adviseIgnoring(env, root, *shared)
	if _, err := setup.FindProgram(root, *agent); err != nil {
		env.Warnf("%s is not installed here; `swarmbox up` will need it.", *agent)
	}
	next := "swarmbox up"
	if _, err := (gitcli.Repo{Dir: root}).Commit("HEAD"); err != nil {
		next = "git add -A && git commit -m 'First commit' && " + next
	}
	switch {
	case noRepository != nil && land != nil:
		next = "git init -b " + land.branch + " && " + next
	case noRepository != nil:
		next = "git init && " + next
	}
	env.Sayf("Next: %s", next)
	return nil
}

// adviseIgnoring is for the tools that read .gitignore, and not git's info/exclude. A packager
// would otherwise ship the tasks' texts.
func adviseIgnoring(env *cli.Env, root string, shared bool) {
	ignored, _ := project.ReadConfig(filepath.Join(root, ".gitignore")) // there may be none
	dirs := []string{project.RuntimeDir}
	if shared {
		dirs = append(dirs, project.WorktreesDir)
	}
	for _, dir := range dirs {
		if !bytes.Contains(ignored, []byte(dir)) {
			env.Sayf("So that your other tools pass it over, add this line to .gitignore: %s/", dir)
		}
	}
}

func chooseLanding(root, pack, setup, check string) *destination {
	branch, _ := gitcli.Repo{Dir: root}.Branch() // there may be no repository yet
	usualSetup, usualCheck := "", demoCheck
	if pack != DemoPack {
		usualSetup, usualCheck = suggest(root)
	}
	return &destination{branch: cmp.Or(branch, "main"), check: cmp.Or(check, usualCheck), setup: cmp.Or(setup, usualSetup)}
}

// teamBranch returns the remote's default branch, or else the current one's upstream, or "".
func teamBranch(root string) string {
	for _, revision := range []string{"refs/remotes/origin/HEAD", "@{upstream}"} {
		if name, err := (gitcli.Repo{Dir: root}).Run("", "rev-parse", "--abbrev-ref", revision); err == nil {
			return name
		}
	}
	return ""
}

func (land *destination) announce(env *cli.Env) {
	env.Sayf("%s", landingSummary(land.branch, land.prefix, land.check))
	if land.setup != "" {
		env.Sayf("Each new clone is set up with: %s", land.setup)
	}
}

// lines returns its part of handoff.conf.
func (land *destination) lines() string {
	text := "land " + config.ShellWord(land.branch)
	if land.prefix != "" {
		text += "\nbranches " + land.prefix
	}
	if land.check == "" {
		text += "\n# check COMMAND"
	} else {
		text += "\ncheck " + land.check
	}
	if land.setup != "" {
		text += "\n\n# Run once in each task's clone, and before each check.\nsetup " + land.setup
	}
	return text
}

func chooseAgent(pack, asked string) (string, error) {
	if pack == DemoPack {
		return cmp.Or(asked, project.ConfigDir+"/"+demoAgent), nil
	}
	if asked != "" {
		return asked, nil
	}
	for _, name := range clients.Names() {
		if _, err := exec.LookPath(name); err == nil {
			return name, nil
		}
	}
	return "", cli.Failf("No agent client is on PATH (looked for %s).\n"+
		"Install one, or name a program with --agent. `swarmbox demo` needs none.",
		strings.Join(clients.Names(), ", "))
}

// files returns a pack's files by their names within swarmforge/.
func (p pack) files(agent string, land *destination) map[string]string {
	embedded := func(name string) string {
		data, err := packFiles.ReadFile("packs/" + name)
		if err != nil {
			panic(err) // a pack names a file that was not built in
		}
		return string(data)
	}
	windows := embedded(setup.RolesFile)
	for i, role := range p.chain {
		worktree, mode := role, config.TaskMode
		switch {
		case land != nil:
		case i == 0:
			worktree = "master"
		case i >= p.tasks:
			mode = config.BatchMode
		}
		windows += "window " + role + " " + config.ShellWord(agent) + " " + worktree + " " + string(mode) + "\n"
	}
	back := "first"
	if p.returnAll {
		back = "all"
	}
	settings := strings.NewReplacer("CHAIN", strings.Join(p.chain, " "), "RETURN", back)
	files := map[string]string{
		setup.RolesFile:      windows,
		project.SettingsFile: settings.Replace(embedded(project.SettingsFile)),
	}
	if land != nil {
		settings = strings.NewReplacer("CHAIN", strings.Join(p.chain, " "), "LANDING", land.lines(),
			"BUDGET", taskBudget(agent))
		files[project.SettingsFile] = settings.Replace(embedded("land.conf"))
	}
	if p.name == DemoPack && land != nil {
		files[project.SettingsFile] += "\n# The scripted agents need no sandbox.\nconfine off\n"
	}
	names := []string{demoAgent}
	if p.name != DemoPack {
		names = []string{setup.ConstitutionFile}
		for _, role := range p.chain {
			names = append(names, setup.RolePromptFile(role))
		}
	}
	for _, name := range names {
		files[name] = embedded(name)
	}
	if land != nil && p.name != DemoPack {
		files[setup.ConstitutionFile] = embedded("land.prompt")
		if len(p.chain) > 1 {
			files[setup.RolePromptFile(p.chain[len(p.chain)-1])] += embedded("last-role.prompt")
		}
	}
	return files
}

// taskBudget is in a unit that the agent reports. A program that is no known client reports nothing.
func taskBudget(agent string) string {
	client, known := clients.Lookup(agent)
	if !known {
		return "off"
	}
	if client.ReportsCost {
		return "$20"
	}
	return "30M"
}

// writePack keeps prompts that are there, and refuses to mix two configurations.
func writePack(env *cli.Env, root string, files map[string]string) error {
	for _, name := range []string{setup.RolesFile, project.SettingsFile} {
		path := setup.ConfigPath(root, name)
		old, err := project.ReadConfig(path)
		if !errors.Is(err, fs.ErrNotExist) && string(old) != files[name] {
			return cli.Failf("Nothing was written: %s already exists.\n"+
				"Edit it, or move it away and run init again.", path)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		path := setup.ConfigPath(root, name)
		if _, err := os.Lstat(path); err == nil {
			env.Sayf("Kept your %s.", path)
			continue
		}
		mode := fs.FileMode(0o666)
		if name == demoAgent {
			mode = 0o777
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(files[name]), mode); err != nil {
			return err
		}
	}
	return nil
}
