package upgrade

import (
	"os"
	"testing"
)

func TestFreshSample(t *testing.T) {
	p := newProject(t)
	p.leaveTasks()
	p.expectTasks(asLeft)
	if name := os.Getenv("SWARMBOX_SAMPLE"); name != "" {
		p.store(samplePath(name))
		return
	}
	p.finish()
}

// leaveTasks runs a night, and stops it when the tasks stand asLeft.
func (p Project) leaveTasks() {
	p.useAgent("leave.sh")
	p.write(p.Dir+"/swarmforge/swarmforge.conf", `window coder sh coder task -c '. "$HOME/agent.sh"'
window reviewer sh reviewer batch -c '. "$HOME/agent.sh"'
`)
	p.write(p.Dir+"/swarmforge/handoff.conf", `chain coder reviewer
land main
check while test -e "$HOME/slow"; do touch "$HOME/checking"; sleep 0.05; done; test -s shared.txt
protect rules.txt
workers coder 4
workers reviewer 2
confine off
`)
	p.Run(`send() { name=$1; shift; swarmbox send --task $name --message "Do $name." "$@"; }
		await() { until eval "$1"; do sleep 0.05; done; }
		seen() { await "grep -qs '${2-.}' ~/left/$1"; }
		ends() { swarmbox wait $1 || test $? = $2; }

		git init --quiet --template=
		for name in shared other rules spare; do echo first >$name.txt; done
		git add --all; git commit --quiet --message First
		echo "the person's own" >mine.txt
		swarmbox up --headless

		send protected; ends protected 4
		send question; ends question 4
		send answered; ends answered 4
		send failed; ends failed 3
		send blocked --after question
		send cancelled --after question; swarmbox cancel cancelled
		send finished; swarmbox wait finished

		for name in merging resolving; do send $name; seen $name; done
		echo person | tee shared.txt >other.txt; git commit --quiet --all --message 'Move the tip'
		touch ~/tip-moved; ends merging 4; seen resolving ^UU

		touch ~/slow; send landing; await 'test -e ~/checking'
		send reviewing; seen reviewing untracked
		send between; await 'swarmbox tasks between | grep -q "coder passed"'
		for name in editing committed untouched outbox; do send $name; seen $name; done
		swarmbox answer answered Yes.; send waiting
		await '! find . -path "*/outbox/*.handoff" | grep -q .'

		stop_handoff_daemon.sh; touch ~/daemon-stopped
		await 'test -e ~/passed'
		swarmbox down; rm ~/slow; find . -path '*/outbox/*.handoff'`, "/outbox/.*_from_coder")
}
