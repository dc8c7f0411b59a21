package launcher

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/setup"
	"swarmbox/applets/internal/workspace"
	"swarmbox/gitcli"
	"swarmbox/gitcli/checkout"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
	"swarmbox/protocol/task"
	"swarmbox/protocol/worklog"
)

// A carrier takes a project whose workers have worktrees to `land`, where they have none: one of
// format 2, or one of the shared shape. It only copies, and notes what is then spare. The project
// changes over in one step, when the new roles.tsv is published, so a carrier that was killed
// before that starts again from the beginning.
type carrier struct {
	*launch
	root   gitcli.Repo
	found  map[string]putDown // by the digest of the task, its run, and the commit and base that it came with
	passed map[string]string  // the commits in the outboxes, by task
	spare  []string           // the folders to delete, from the root
}

// A putDown is unfinished work, as format 2 stored it.
type putDown struct {
	workspace.Carried
	Start string `json:"start"` // the commit at which the work began
	at    time.Time
}

// spareFile is there from the start of a carrier until the spare folders, which it lists, are gone.
const spareFile = workspace.CarriedDir + "/spare.json"

func (l *launch) leavesWorktrees(earlier *project.Project) bool {
	return l.willLand() && earlier.CheckCanLand() != nil
}

// isServed reports whether a daemon or a worker runs, on this machine or another.
func isServed(p *project.Project) bool {
	return len(process.Daemons(p)) > 0 || slices.ContainsFunc(p.Roles, func(role config.Role) bool {
		return queue.IsListening(p, role) || delivery.ServiceOf(p, role.Path).Alive
	})
}

func (l *launch) carryOver() error {
	earlier, err := project.Load(l.Root)
	if err != nil || !l.leavesWorktrees(earlier) {
		return nil
	}
	root, err := queue.Create(earlier, l.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	// A try that was killed may have copied mail that has been cancelled since.
	if earlier.Lands() && project.Exists(root.Dir.Path(spareFile)) {
		err = os.RemoveAll(filepath.Join(l.Root, project.RolesDir))
	}
	if err := errors.Join(err, root.Dir.Touch(spareFile)); err != nil {
		return err
	}
	c := &carrier{launch: l, root: gitcli.Repo{Dir: l.Root}, found: map[string]putDown{}, passed: map[string]string{}}
	// The check's worktrees held nothing of value.
	c.spare, _ = fs.Glob(os.DirFS(l.Root), project.WorktreesDir+"/landing-"+strings.Repeat("[0-9a-f]", 8))
	for _, worker := range earlier.Roles {
		if worker.Path == l.Root || !project.Exists(worker.Path) {
			continue
		}
		if err := c.carry(earlier, worker); err != nil {
			return fmt.Errorf("cannot carry the work of %s over from %s: %w", worker.Name, worker.Path, err)
		}
	}
	if err := c.leaveForClones(earlier, root); err != nil {
		return err
	}
	syscall.Sync() // once, in place of a sync for each copied file and each of git's objects
	// A worker that the settings no longer ask for may have brought work.
	l.Plan, err = setup.ReadConfiguration(l.Root, strings.Join(l.Local, ","))
	return err
}

// carry copies a worker's mail, backs up its worktree, and notes whether that is then spare.
func (c *carrier) carry(earlier *project.Project, worker config.Role) error {
	if err := earlier.CheckLink(worker.Path); err != nil {
		return err
	}
	q, err := queue.Create(earlier, worker.Path)
	if err != nil {
		return err
	}
	defer q.Close()
	if err := c.copyMail(worker, q); err != nil {
		return err
	}
	spare, _ := filepath.Rel(c.Root, worker.Path) // both are absolute
	if filepath.Dir(spare) != project.WorktreesDir || !project.HasCheckout(worker.Path) {
		return nil // the person has laid it out by hand
	}
	tree, err := checkout.Look(gitcli.Repo{Dir: worker.Path})
	if err != nil {
		return err
	}
	if needed := c.notBackedUp(worker, tree); len(needed) > 0 {
		c.env.Warnf("%s stays, since no backup holds %s.\nTake what you need, and run: git worktree remove --force %s",
			spare, protocol.Printable(gitcli.NameSome(needed)), config.ShellWord(spare))
		spare = filepath.Join(spare, project.RuntimeDir, project.QueueDir)
	}
	c.spare = append(c.spare, spare)
	return c.findWork(worker, q, tree)
}

// notBackedUp names what would be lost with a worktree. Ignored folders count as caches.
func (c *carrier) notBackedUp(worker config.Role, tree *checkout.Worktree) []string {
	shelved, _ := fs.Glob(os.DirFS(worker.Path), project.RuntimeDir+"/shelf/*/*")
	ignored := slices.DeleteFunc(tree.Ignored, func(file string) bool {
		return strings.HasSuffix(file, "/") || project.Exists(filepath.Join(c.Root, file))
	})
	return slices.Concat(tree.Nested, tree.Submodules, shelved, ignored)
}

// findWork backs up what a worktree holds and what was put down from it, and adds both to found.
func (c *carrier) findWork(worker config.Role, q *queue.Queue, tree *checkout.Worktree) error {
	live, err := tree.Save("refs/heads/" + c.Parsed.Land)
	if err != nil {
		return err
	}
	// A helper in a sandbox could make a backup only among the worktree's own refs.
	commits, err := q.Dir.List("backups")
	memos := queue.RoleFile(worker.Name, "worktree")
	names, errMemos := q.Dir.List(memos)
	if err := errors.Join(err, errMemos); err != nil {
		return err
	}
	for _, name := range names {
		// The memo "placement" says whose work the worktree holds. Each other is work that was put down.
		var memo struct {
			putDown
			Task, Run, Base, Sent, Missed string
			Leaving                       any
		}
		info, err := q.Dir.ReadJSON(path.Join(memos, name), 256<<20, &memo)
		if safedir.IsDamage(err) || memo.Leaving != nil || memo.Sent != "" {
			continue // the worktree was between two tasks
		} else if err != nil {
			return err
		}
		if name == "placement" {
			name, memo.Snapshot = protocol.Digest(memo.Task, memo.Run, memo.Head, memo.Base), live
		}
		if memo.Missed != "" && memo.Missed != live.Head {
			memo.Snapshot = checkout.Snapshot{Head: memo.Missed} // a move failed there, and the rest is another task's
		}
		if memo.Staged, err = tree.TakeIndex(memo.Snapshot); err != nil {
			return err
		}
		if memo.at = info.ModTime(); memo.at.After(c.found[name].at) {
			c.found[name] = memo.putDown
		}
		commits = append(commits, memo.Commit())
	}
	ids, err := c.root.IDs(append(commits, live.Commit())...)
	for _, id := range ids {
		if landed, _ := c.root.Contains("refs/heads/"+c.Parsed.Land, id); !landed && id != "" {
			err = errors.Join(err, c.root.SetRef(worker.BackupRef(id), id))
		}
	}
	return err
}

// copyMail copies a worker's mail, marks and logs to its role's queue. A delivery that was
// under way is made again, so its staged copy stays behind.
func (c *carrier) copyMail(worker config.Role, q *queue.Queue) error {
	role, n := protocol.SplitWorker(worker.Name)
	current, err := q.Current(worker.Name)
	if err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(q.Dir.Path(".")), ".", func(file string, entry fs.DirEntry, err error) error {
		isWanted := func(dir string) bool { return project.Inside(file, dir) }
		if err != nil || !entry.Type().IsRegular() || path.Base(path.Dir(file)) == "worktree" ||
			!slices.ContainsFunc(strings.Fields(carriedDirs), isWanted) {
			return err
		}
		data, info, err := q.Dir.Read(file, math.MaxInt32)
		if err != nil {
			return err
		}
		// Two workers may have given their batches the same name, so each gets a range of numbers.
		if strings.Contains(file, "/batch_") {
			file = strings.Replace(file, "Z_000", fmt.Sprintf("Z_%03d", n-1), 1)
		}
		to := queue.Path(filepath.Join(c.Root, project.RolesDir, role), file)
		switch h, damaged := protocol.Parse(data); {
		case isWanted("logs") && n > 1:
			data = joinLogs(to, data)
		case damaged == nil && isWanted("inbox"):
			if n > 1 && !isWanted(queue.NewDir) {
				h.Set(protocol.Worker, worker.Name)
			}
			if current != nil && isWanted(queue.InProcessDir) {
				h.Set(protocol.Forwarded, current.ForwardedAs()) // its mark goes by the batch's name
			}
			data = h.Bytes()
		case isWanted(queue.OutboxDir) && damaged == nil && h.Get(protocol.Head) != "":
			c.passed[h.Get(protocol.Task)] = h.Get(protocol.Head)
		}
		if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
			return err
		}
		return errors.Join(os.WriteFile(to, data, info.Mode()), os.Chtimes(to, time.Time{}, info.ModTime()))
	})
}

const carriedDirs = "outbox sent failed inbox/new inbox/in_process inbox/completed inbox/gave_up logs roles"

// joinLogs adds a log or its receipt to that of any other worker who has tried the same work.
func joinLogs(file string, more []byte) []byte {
	first, _ := os.ReadFile(file) // there is seldom one
	var sum, other worklog.Receipt
	if path.Ext(file) != ".json" || json.Unmarshal(first, &sum) != nil || json.Unmarshal(more, &other) != nil {
		return append(first, more...)
	}
	sum.Add(other.Usage)
	joined, _ := json.Marshal(sum) // plain fields
	return joined
}

// leaveForClones points each open task's refs at its last commit, and stores what its clone is to
// get beyond that, in place of what an earlier try stored.
func (c *carrier) leaveForClones(earlier *project.Project, q *queue.Queue) error {
	board, err := task.Read(earlier, 0)
	if err != nil {
		return err
	}
	q.Dir.Sweep(workspace.CarriedDir, func(name string) bool { return name != path.Base(spareFile) })
	for _, t := range board.Tasks {
		given := t.Last()
		work := c.found[protocol.Digest(t.Name, t.Run, given.Commit, given.Base)]
		if passed := c.passed[t.Name]; passed != "" {
			work = putDown{}
			work.Head = passed
		}
		// A task with nothing done starts from the tip.
		if _, err := c.root.Commit(work.Commit()); gitcli.NamesNoObject(err) || work.Commit() == work.Start {
			continue
		}
		clone := workspace.State{Task: t.Name, Run: t.Run, Given: given.Commit, Taken: work.Head}
		if given.Commit != "" {
			// In the middle of a rebase, HEAD lacks what the role was given.
			if contained, err := c.root.Contains(work.Head, given.Commit); err != nil {
				return err
			} else if !contained {
				clone.Taken = given.Commit
			}
		}
		refs := map[string]string{t.Ref(): clone.Taken}
		if given.Commit == "" && work.Start != "" {
			refs[t.BaseRef()] = work.Start
		}
		if err := c.root.SetRefs(refs); err != nil {
			return err
		}
		if work.Commit() != clone.Taken {
			if err := q.Dir.StoreJSON(clone.CarriedFile(), work.Carried); err != nil {
				return err
			}
		}
	}
	return q.Dir.StoreJSON(spareFile, c.spare)
}

// removeSpare deletes what a carrier has found to be spare, once the project has changed over.
func (l *launch) removeSpare() error {
	var spare []string
	data, _ := os.ReadFile(queue.Path(l.Root, spareFile)) // there is seldom one
	if !l.willLand() || json.Unmarshal(data, &spare) != nil {
		return nil
	}
	for _, dir := range spare {
		if err := os.RemoveAll(filepath.Join(l.Root, dir)); err != nil {
			l.env.Warnf("%s is no longer needed, and cannot be deleted: %v", dir, err)
		}
		_ = gitcli.Repo{Dir: l.Root}.Do("worktree", "remove", dir) // git may have no record of it
	}
	worktrees := filepath.Join(l.Root, project.WorktreesDir)
	isMore := func(entry fs.DirEntry) bool { return entry.Name() != ".gitignore" }
	if left, err := os.ReadDir(worktrees); err == nil && !slices.ContainsFunc(left, isMore) {
		_ = os.RemoveAll(worktrees) // it does no harm
	}
	l.env.Sayf("The roles' work is carried over from their worktrees. Backups are under refs/swarmbox/backup/.")
	return os.Remove(queue.Path(l.Root, spareFile))
}
