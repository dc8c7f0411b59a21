package containers

import (
	"testing"

	"swarmbox/applets/e2e/shell"
)

// bare runs $script in a new repository, where the only programs are busybox, git and the binary.
const bare = `bwrap --unshare-all --die-with-parent --proc /proc --dev /dev --tmpfs /tmp \
	--ro-bind "$(command -v busybox)" /bin/busybox --ro-bind "$(command -v git)" /bin/git \
	$(ldd "$(command -v git)" | grep -o '/[^ ]*' | sed 's/.*/--ro-bind & &/') \
	--ro-bind "$(command -v swarmbox)" /home/.local/bin/swarmbox \
	--setenv HOME /home --setenv PATH /home/.local/bin:/bin --dir /project --chdir /project \
	/bin/busybox sh -ec 'busybox --install -s /bin; git init -q; git commit -q --allow-empty -m Start; eval "$script"'`

func TestReadmeWalkThrough(t *testing.T) {
	script := ""
	for _, block := range []string{"start", "send", "receive"} {
		script += shell.Recipe(t, "../README.md", block)
	}
	script += "git branch --show-current; cat hello.txt; grep -h ^completed_at " + inbox + "completed/*"
	newPerson(t).With("script="+script).Run(bare,
		`(?s)^HANDOFF QUEUED: .*^TASK: .*^merge_and_process coder .*^MERGED: coder .*^COMPLETED: .*^NO_TASK$`,
		`^handoffd has stopped`, `^swarmforge-cleaner\nhello\ncompleted_at: `)
}
