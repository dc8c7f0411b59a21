# What the samples' agents share. The test puts it in front of leave.sh or finish.sh.
set -e
work=$(cat)
task=$(echo "$work" | sed -n 's/^TASK_NAME: //p' | head -n 1)
echo "$SWARMFORGE_ROLE works on $task."

# Prints all that an agent can tell about its work in progress.
view() {
	git rev-parse HEAD
	git rev-parse --quiet --verify MERGE_HEAD || echo No merge is open.
	git status --porcelain --untracked-files=all
	git ls-files --stage
	git ls-files --modified --others --exclude-standard | sort -u | xargs grep -sH '' /dev/null || true
}

commit() {
	git add --all
	git commit --quiet --message "$1"
}
