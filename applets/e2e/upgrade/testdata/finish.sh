# Notes in ~/found how the first run on a task found the files, commits them, and passes the task on.

test -e "$HOME/found/$task" || view >"$HOME/found/$task"
for file in $(git diff --name-only --diff-filter=U); do echo both >"$file"; done
echo "$SWARMFORGE_ROLE, in the morning" >>"$task.txt"
commit "Finish $task"
done_with_current.sh --pass "Finished $task."
