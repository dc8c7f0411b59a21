#!/bin/sh
# A scripted agent. It does all that a real one does with the helpers, and in
# place of thinking it adds a line to a file.

field() { printf '%s\n' "$work" | sed -n "s/^$1: //p"; }

act() {
	printf '%s\n' "$work" | sed -n 's/^merge_and_process //p' | while read -r sender commit; do
		merge_and_process "$sender" "$commit" || exit
	done || return
	to=$(field FORWARD_TO | head -n 1)
	[ -n "$to" ] || return 0

	# The reviewer is slow, so that its mail gathers into a batch.
	if [ "$SWARMFORGE_ROLE" = reviewer ]; then sleep 0.9; else sleep 0.2; fi
	field TASK_NAME >>"$SWARMFORGE_ROLE.txt"
	task=$(field TASK_NAME | head -n 1)
	git add "$SWARMFORGE_ROLE.txt" && git commit --quiet -m "$SWARMFORGE_ROLE: $task" || return

	draft=.swarmforge/drafts/$SWARMFORGE_ROLE.txt
	printf 'type: git_handoff\nto: %s\npriority: 50\ntask: %s\ncommit: %s\n' \
		"$to" "$task" "$(git rev-parse HEAD | cut -c 1-10)" >"$draft"
	swarm_handoff.sh "$draft" || return
	# A draft that is still there was held for an audit.
	[ ! -e "$draft" ] || swarm_handoff.sh "$draft"
}

drain() {
	work=$(ready_for_next.sh) || return
	while printf '%s\n' "$work" && [ -n "$(field TASK)" ]; do
		if act; then set --; else set -- --fail 'a step of the script failed'; fi
		work=$(done_with_current.sh "$@") || return
		case $work in *MAIL_WAITING) work=$(ready_for_next.sh) ;; esac
	done
}

# The wake-up arrives as a line on the terminal.
drain
while read -r _; do drain; done
