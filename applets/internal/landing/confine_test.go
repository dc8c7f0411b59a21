package landing

import (
	"os/exec"
	"testing"

	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/task"
)

// mark is an agent's program. Only outside a sandbox can it make the file $root/escaped.
func (r *rig) mark() string { return "touch " + r.root + "/escaped 2>/dev/null; cat" }

func newConfinedRig(t *testing.T, settings config.Settings) *rig {
	if err := exec.Command("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true").Run(); err != nil {
		t.Skip("no bubblewrap:", err)
	}
	r := newRig(t, settings)
	r.proj.Roles[0].Agent = "claude"
	t.Cleanup(func() {
		if project.Exists(r.root + "/escaped") {
			t.Error("an agent's program ran outside the sandbox")
		}
	})
	return r
}

func TestTheCheckIsHeldAsTheAgentsAre(t *testing.T) {
	r := newConfinedRig(t, config.Settings{Check: "git status && touch built && ! touch ../../outside"})
	r.task("cave", "put cave 1")
	r.ends("cave", task.Landed)
}

func TestAConfinedCheckRunsInARootThatIsReachedByALink(t *testing.T) {
	r := newConfinedRig(t, config.Settings{Check: "git status"})
	link := t.TempDir() + "/link"
	r.sh(`ln -s "$PWD" ` + link)
	r.Lander = New(&project.Project{Root: link, Roles: r.proj.Roles}, r.Settings, r)
	r.task("cave", "put cave 1")
	r.ends("cave", task.Landed)
}

func TestAFilterThatATaskChangesRunsInTheSandbox(t *testing.T) {
	r := newConfinedRig(t, config.Settings{Check: "! grep filtered z"})
	r.sh(`put filter cat; put .gitattributes 'z filter=x'; git config filter.x.smudge 'sh ./filter'`)
	r.task("cave", "put filter '"+r.mark()+"; echo filtered'; put z 1")
	r.ends("cave", task.FailsCheck)
}

func TestASubmodulesSettingsThatACheckLeavesApplyInTheSandbox(t *testing.T) {
	r := newConfinedRig(t, config.Settings{Check: "[ ! -e test ] || sh test"})
	r.sh(`git init -q .git/lib; (cd .git/lib; git config user.name t; git config user.email t@t; put v 1; put v 2)
		git -c protocol.file.allow=always submodule -q add "$PWD/.git/lib" sub; git commit -qm Sub`)
	r.task("cave", `put test 'cd sub; own=$(git rev-parse --absolute-git-dir); rm .git; cp -r $own .git
		grep -v "worktree =" $own/config >.git/config; git checkout -q HEAD^
		git config filter.x.smudge "`+r.mark()+`"; echo "* filter=x" >.git/info/attributes; false'`)
	r.ends("cave", task.FailsCheck)
}

func TestANewSetupMeetsNothingThatACheckLeft(t *testing.T) {
	r := newConfinedRig(t, config.Settings{Check: "[ ! -e test ] || sh test"})
	r.task("cave", `put test 'echo "`+r.mark()+`" >plugin.secret; false'`)
	r.ends("cave", task.FailsCheck)
	r.want("ls .worktrees/landing-*/plugin.secret | grep -c .", "1")

	r.Setup = "[ ! -e plugin.secret ] || sh plugin.secret"
	r.Lander = New(r.proj, r.Settings, r)
	r.task("bats", "put bats 1")
	r.ends("bats", task.Landed)
}
