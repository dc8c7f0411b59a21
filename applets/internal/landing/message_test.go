package landing

import (
	"strings"
	"testing"

	"swarmbox/protocol/config"
	"swarmbox/protocol/task"
)

func TestTheMessageKeepsWhatAgentsWrote(t *testing.T) {
	check := "true" + strings.Repeat(" && true", 14)
	r := newRig(t, config.Settings{Check: check, Unconfined: true})
	r.task("cave", `echo 1 >x_test.go; git add .; git commit -qs -m 'test: add a failing test'
		git commit -q --allow-empty -m 'chore: nothing'
		echo 1 >x.go; git add .
		git commit -qs -m 'feat!: dig' -m 'Why: it was flat,
and dull.' -m 'Closes #12
Checked: everything
Run: run-other
Co-authored-by: A <a@example.invalid>'`)
	r.ends("cave", task.Landed)
	r.want("git log -1 --format=%B", `feat!: dig

Why: it was flat,
and dull.

Closes #12

- test: add a failing test
- chore: nothing

Co-authored-by: A <a@example.invalid>
Signed-off-by: t <t@t>
Task: cave
Run: run-cave
Checked: true`+strings.Repeat(" && true", 10)+` &&
 true && true && true && true`)
	r.want("git log -1 '--format=%(trailers:key=Checked,valueonly,unfold)'", check)

	r.task("hill", "put hill 1")
	r.waiting[0].Title = "feat: heap"
	r.ends("hill", task.Landed)
	r.want("git log -1 --format=%B | head -3", "feat: heap\n\n- Put hill")
}
