# Takes each task to the state that it is named after, and notes in ~/left how it left the files.

leave() {
	view >"$HOME/view-$task"
	mv "$HOME/view-$task" "$HOME/left/$task"
}

end() {
	leave
	exec done_with_current.sh "$@"
}

await() {
	leave
	until test -e "$HOME/$1"; do sleep 0.05; done
}

write() {
	echo "$SWARMFORGE_ROLE" >>"$task.txt"
	commit "Work on $task"
}

scatter() {
	echo staged >"$task-staged.txt"
	git add "$task-staged.txt"
	echo unstaged | tee -a "$task.txt" >>"$task-staged.txt"
	mkdir "$task-notes"
	echo untracked >"$task-notes/idea.txt"
}

case $SWARMFORGE_ROLE:$task in
coder:finished | coder:merging) echo "$task" >shared.txt; write ;;
coder:protected) echo changed >rules.txt; write ;;
coder:question) write; scatter; rm spare.txt; end --ask 'Which way?' ;;
coder:answered) write; scatter; end --ask 'May I?' ;;
coder:failed) write; scatter; end --fail 'It is too hard.' ;;
coder:editing | reviewer:reviewing) write; scatter; await never ;;
coder:committed) write; await never ;;
coder:untouched) await never ;;
coder:outbox)
	write
	await daemon-stopped
	done_with_current.sh --pass "Did $task."
	touch "$HOME/passed"
	exec sleep 600 # so that this worker takes nothing else
	;;
reviewer:resolving | reviewer:merging)
	tip=$(echo "$work" | sed -n 's/.*merge_and_process[^ ]* landing \([0-9a-f]*\).*/\1/p' | head -n 1)
	if test -z "$tip"; then
		await tip-moved
	else
		merge_and_process.sh landing "$tip" || true
		scatter
		test "$task" = merging || await never
		end --ask 'Whose line stays?'
	fi
	;;
coder:resolving) echo "$task" >other.txt; write ;;
*) write ;;
esac
end --pass "Did $task."
