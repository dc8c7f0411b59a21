package applets

import (
	"swarmbox/applets/daemon"
	"swarmbox/applets/demo"
	"swarmbox/applets/helpers"
	"swarmbox/applets/inspect"
	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/sandbox"
	"swarmbox/applets/launcher"
	"swarmbox/applets/operator"
	"swarmbox/applets/work"
	"swarmbox/protocol/config"
)

// A group is a heading in the list of commands. Those without one are run only
// by swarmbox itself.
type group struct {
	title   string
	width   int // of the column of names
	applets []cli.Applet
}

const (
	readyArgs    = "[--wait[=DURATION]] [--json]"
	readyDetails = `Prints TASK: or BATCH: with each PAYLOAD, or NO_TASK. Work that is already in
process is printed again. The role is SWARMFORGE_ROLE, or the one whose worktree
this is. With the setting land, FOLDER: says where to do the work.

  --wait[=DURATION]  block until there is work, or print NO_TASK when time is up
  --json             print one JSON object instead`
	doneArgs    = "[ID] [--pass NOTE [--title TEXT] | --back REASON [--to ROLE] | --ask QUESTION | --fail REASON] " + readyArgs
	doneDetails = `Prints COMPLETED: and then what ready_for_next.sh prints. Work that was never
printed is not completed, but printed. After --pass, --back or --ask, under land
and inside work, no next work is accepted: it ends with MAIL_WAITING or NO_TASK.

  ID                 only that work, also by its path or task; harmless to repeat
  --pass NOTE        first hand HEAD to the next role of the chain
  --title TEXT       with land, the subject of the task's commit; the latest wins
  --back REASON      first hand it to the role before, or the one after --to
  --ask QUESTION     first hold the task for the person
  --fail REASON      give the work up; status and wait tell a person why
  --wait[=DURATION]  then block until there is more work
  --json             print one JSON object instead`
	rolesOption = "  --roles A,B  only those roles, for a swarm on several machines"
)

func groups() [5]group {
	return [...]group{{"Run a swarm", 10, []cli.Applet{
		{Name: "demo", Run: demo.Run, Summary: "Watch scripted agents work as a team, and then through a night",
			Details: "Runs in temporary repositories, with no account or network, and cleans up."},
		{Name: "init", Run: launcher.Init, Args: "PACK [--agent NAME] [--setup COMMAND] [--check COMMAND] [--branches | --shared]",
			Summary: "Write swarmforge/ for a pack of roles",
			Details: `Overwrites nothing. The packs:

  solo       coder
  two-pack   coder, cleaner
  four-pack  specifier, coder, refactorer, architect
  six-pack   specifier, coder, cleaner, architect, hardender, QA
  demo       three scripted agents

  --agent NAME     a client or any program; by default the first client on PATH
  --setup COMMAND  what readies a fresh clone; by default the lockfile's install
  --check COMMAND  what a task must pass to land; by default the project's tests
  --branches       give each task a branch from the remote's, and move none
  --shared         SwarmForge's shape: panes and worktrees, and no landing`},
		{Name: "login", Run: launcher.Login, Args: "CLIENT",
			Summary: "Sign a client in for the sandbox, once for a machine",
			Details: "Your own login is neither read nor changed. A key in the environment needs none."},
		{Name: "up", Run: launcher.Up, Args: "[--headless] [--keep | --fresh] [--roles A,B]",
			Summary: "Start the agents and handoffd, or whatever of them is down",
			Details: `With the setting land, or with --headless, every role runs as under work, with
no tmux, until down. Otherwise each agent has a tmux pane.

Without land, when nothing runs and no mail is open, the roles' branches are
fast-forwarded to HEAD. If one has commits that HEAD lacks, choose:

  --keep       go on with them
  --fresh      save them under refs/swarmbox/backup/ and start from HEAD
` + rolesOption},
		{Name: "attach", Run: launcher.Attach, Args: "[ROLE]", Summary: "Go to a role's pane, or follow its log",
			Details: "By default the first role's. The status line says how to switch and to leave.\n" +
				"Where there are no panes, it is `swarmbox log -f`, for one role or for all."},
		{Name: "down", Run: launcher.Down, Args: "[--roles A,B]", Summary: "Stop handoffd and the agents",
			Details: "Queues, worktrees, branches and the tasks' folders stay.\n\n" + rolesOption},
		{Name: "prepare", Run: launcher.Prepare, Args: "[--roles A,B]",
			Summary: "Make all that a swarm needs to run, and start nothing",
			Details: rolesOption},
		{Name: "work", Run: work.Run, Args: "ROLE [-- COMMAND...]",
			Summary: "Be a role without tmux: run a command for each piece of its work",
			Details: `The command, by default the role's agent, gets the prompts and the work on
stdin. It runs in the role's worktree or, with the setting land, in the task's
own folder. The work is completed when it exits with 0 and any task has been
handed on. Exit 75 is an outage, which pauses the role. After any other failure
the work is tried again, three times in all at most. TERM leaves the work for
the next start.`},
	}}, {"See and steer it", 10, []cli.Applet{
		{Name: "send", Run: operator.Send, Summary: "Give the swarm a task, a note or a commit",
			Args: "(FILE... | --each FILE | [--task NAME] (--message TEXT | --file PATH | --commit REV)) " +
				"[--to ROLES] [--after TASKS] [--again] [--dry-run] [--mend] [--priority PP] [--json]",
			Details: `Names each task on stderr, and prints each handoff's id. A file or item that is
done, or was sent before, is skipped. Exits 1 if one is refused; the rest are
sent.

  FILE...         a task for each, named after it; a line "after: A, B"
                  names its prerequisites
  --each FILE     a task for each open item of a checklist, or of JSON from
                  gh, prd.json, Taskmaster or beads; - for stdin
  --again         run tasks that have ended anew, and do not skip them
  --dry-run       only say what would be sent
  --to ROLES      by default the chain's first role
  --task NAME     makes it a task, which goes down the whole chain
  --after A,B     start it once those tasks have finished
  --message TEXT  one line of at most 80 characters; for a task, any text
  --file PATH     a whole description; - for stdin
  --commit REV    any revision, for the role to merge
  --mend          start it although the branch fails its check, to mend that
  --priority PP   00 goes first; by default 50`},
		{Name: "tasks", Run: inspect.Tasks, Args: "[TASK | --all | --since DURATION] [--json | --markdown]",
			Summary: "List the tasks, with what needs you first, or tell one's story",
			Details: `Of the finished and cancelled tasks, it lists those of the latest day of work.

  --all             every task
  --since DURATION  those that ended in that time, like 12h or 7d
  --markdown        one task, as the body of a pull request`},
		{Name: "log", Run: inspect.Log, Args: "[TASK] [-f]",
			Summary: "Print what headless agents said and ran, and the check's output",
			Details: `Without a task it is every task's, with each line labelled.

  -f  follow the task until it ends; without one, all work from now on`},
		{Name: "wait", Run: inspect.Wait, Args: "[TASK] [--timeout DURATION] [--json]",
			Summary: "Wait until a task has ended, or nothing can move by itself",
			Details: "Prints the commit. Exits 0 finished, 3 failed or cancelled, 4 needs a person,\n5 timed out."},
		{Name: "status", Run: inspect.Status, Args: "[--watch] [--json]",
			Summary: "Show each role, what is stuck, and how to mend it",
			Details: "Exits 1 if anything needs a person.\n\n" +
				"  --watch  a screen to leave open: what needs you, and the tasks as they move"},
		{Name: "trace", Run: inspect.Trace, Args: "[TASK-OR-ID] [--mermaid | --json]",
			Summary: "Draw how long work waited and took at each role",
			Details: "Without an argument, the latest 20 hops.\n\n  --mermaid  print a sequence diagram"},
		{Name: "answer", Run: operator.Answer, Args: "TASK (TEXT | --file PATH)",
			Summary: "Answer, correct or follow up a task, in your words",
			Details: `A task that waits is shown them when it starts, and one that is held or has
failed goes on. With the setting land, a running agent starts again with them,
and keeps its work. A finished task gets a follow-up run.

At most 4,000 characters; - is stdin.`},
		{Name: "approve", Run: operator.Approve, Args: "TASK...", Summary: "Let a held task go on as it is"},
		{Name: "retry", Run: operator.Retry, Args: "TASK-OR-ID... | --all", Summary: "Let a failed task or handoff go on",
			Details: "A task goes on from the role where it stopped."},
		{Name: "cancel", Run: operator.Cancel, Args: "TASK-OR-ID...",
			Summary: "Cancel a task or a handoff, or dismiss a failure",
			Details: "An agent that `work` runs for it is ended; one in a pane is not interrupted.\n" +
				"With the setting land, the task's folder is deleted, and its commits are kept."},
		{Name: "shell", Run: launcher.Shell, Args: "[TASK] [-- COMMAND...]",
			Summary: "Open a shell in the sandbox, to see why something fails there",
			Details: "In a throwaway clone, at the branch's tip or the task's commit. It runs no setup."},
		{Name: "doctor", Run: operator.Doctor, Args: "[--fix] [--json]",
			Summary: "Check the tools, configuration, links and queues",
			Details: "Exits 1 while a fault remains.\n\n" +
				"  --fix  make the repairs that it names; no handoff is deleted"},
		{Name: "prune", Run: operator.Prune, Args: "--older-than DURATION [--dry-run] [--json]",
			Summary: "Move old history into an archive",
			Details: "Sent and completed files go into a .tar.gz in .swarmforge/archive/. The refs and\n" +
				"logs of finished and cancelled tasks are deleted, and so are the folders of\n" +
				"failed ones. A duration is like 12h or 7d."},
	}}, {"Helpers, which agents run under these names", 22, []cli.Applet{
		{Name: "swarm_handoff.sh", Run: helpers.Send, Args: "DRAFT [--json]", Summary: "Check a draft and queue it",
			Details: `Prints HANDOFF QUEUED and deletes the draft; - reads it from stdin. A draft is
one of these:

  type: git_handoff            type: note
  to: cleaner                  to: architect,QA
  priority: 50                 priority: 70
  task: short-stable-name      message: One line of at most 80 characters.
  commit: 10 hex digits

By default the commit is HEAD, and the priority is the current work's, or 50.`},
		{Name: "ready_for_next.sh", Run: helpers.Ready(""), Args: readyArgs, Summary: "Accept or resume work",
			Details: readyDetails},
		{Name: "ready_for_next_task.sh", Run: helpers.Ready(config.TaskMode), Args: readyArgs,
			Summary: "Accept or resume one task", Details: readyDetails},
		{Name: "ready_for_next_batch.sh", Run: helpers.Ready(config.BatchMode), Args: readyArgs,
			Summary: "Accept or resume a batch", Details: readyDetails},
		{Name: "done_with_current.sh", Run: helpers.Done(""), Args: doneArgs,
			Summary: "Complete the current work, and accept the next", Details: doneDetails},
		{Name: "done_with_current_task.sh", Run: helpers.Done(config.TaskMode), Args: doneArgs,
			Summary: "Complete the current task", Details: doneDetails},
		{Name: "done_with_current_batch.sh", Run: helpers.Done(config.BatchMode), Args: doneArgs,
			Summary: "Complete the current batch", Details: doneDetails},
		{Name: "merge_and_process", Run: helpers.Merge, Args: "SENDER COMMIT",
			Summary: "Merge a commit into the role's worktree or folder",
			Details: "Prints MERGED. On a conflict it exits 1, lists the files and leaves the merge open."},
	}}, {"Set-up", 22, []cli.Applet{
		{Name: "handoffd", Run: daemon.Run, Args: "[ROOT] [--roles A,B]",
			Summary: "Deliver mail and wake agents, in the foreground",
			Details: "It also lands tasks. It stops on TERM, INT, HUP or its stop file. Its log is in\n" +
				".swarmforge/daemon/.\n\n" + rolesOption},
		{Name: "stop_handoff_daemon.sh", Run: daemon.Stop, Args: "[ROOT] [--roles A,B]",
			Summary: "Stop handoffd, and return once it is gone", Details: rolesOption},
		{Name: "install", Run: launcher.Install, Args: "DIR [--force]", Summary: "Link the helpers' names in a folder",
			Details: "  --force  replace other files of those names, and SwarmForge's handoffd.bb"},
		{Name: "completion", Run: completion, Args: "bash|zsh", Summary: "Print shell completions",
			Details: `In your shell's start-up file: eval "$(swarmbox completion bash)"`},
		{Name: "version", Run: version, Summary: "Print the version"},
	}}, {"", 0, []cli.Applet{
		{Name: launcher.SuperviseAgentName, Run: launcher.SuperviseAgent, Args: "ROLE ROOT SOCKET ENVIRONMENT-FILE",
			Summary: "Run an agent in its pane, for `swarmbox up`"},
		{Name: launcher.SuperviseDaemonName, Run: launcher.SuperviseDaemon, Args: "ROOT [--roles A,B]",
			Summary: "Keep handoffd running, for `swarmbox up`"},
		{Name: launcher.SuperviseWorkerName, Run: launcher.SuperviseWorker, Args: "WORKER ROOT",
			Summary: "Keep a headless worker running, for `swarmbox up`"},
		{Name: sandbox.EnterName, Run: sandbox.Enter, Args: "DESCRIPTOR PORTS PROGRAM ARGUMENT...",
			Summary: "Start a command inside the sandbox"},
		{Name: "complete-word", Run: completeWord, Args: "-- WORD...",
			Summary: "Complete a command line, for `swarmbox completion`"},
	}}}
}
