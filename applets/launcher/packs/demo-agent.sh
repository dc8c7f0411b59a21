#!/bin/sh
# A scripted agent. It does all that a real one does with the helpers, and in
# place of thinking it adds its name to a file that is named after the task.
# A request that says (sloppy), (unclear) or (hopeless) makes it go wrong.

field() { printf '%s\n' "$work" | sed -n "s/^$1: //p"; }
says() { printf '%s\n' "$work" | grep -q "$1"; }

# A call that is held for an audit passes the second time.
end() {
	ended=$(done_with_current.sh "$@") || return
	case $ended in *AUDIT_REQUIRED*) ended=$(done_with_current.sh "$@") ;; esac
	printf '%s\n' "$ended"
}

act() {
	printf '%s\n' "$work" | sed -n 's/^merge_and_process //p' | while read -r sender commit; do
		merge_and_process "$sender" "$commit" || exit
	done || return
	says '^FORWARD_TO: ' || { end; return; }
	if says '(unclear)' && ! says ' answered:$'; then end --ask 'As CSV or as JSON?'; return; fi

	task=$(field TASK_NAME | head -n 1)
	file=./$(printf %s "$task" | tr -c 'A-Za-z0-9_-' _).txt
	line=$SWARMFORGE_ROLE note='All is well.'
	sleep 0.1
	if says '^REWORK: '; then
		kept=$(grep -v TODO "$file")
		printf '%s\n' "$kept" >"$file"
		note='The TODO is done.'
	else
		if says '(sloppy)' && [ "$line" = builder ]; then line=TODO; fi
		echo "$line" >>"$file"
	fi
	git add "$file" && git commit --quiet --allow-empty -m "Add $task" || return
	if says '(hopeless)' && [ "$line" = builder ]; then end --fail 'It is too much.'; else end --pass "$note"; fi
}

drain() {
	while work=$(ready_for_next.sh) && printf '%s\n' "$work" && says '^TASK: '; do
		act || end --fail 'a step of the script failed' || return
		[ -z "$SWARMBOX_HEADLESS" ] || exit 0
	done
}

# The wake-up arrives as a line on the terminal.
drain
while read -r _; do drain; done
