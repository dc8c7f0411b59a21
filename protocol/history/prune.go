package history

import (
	"archive/tar"
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
)

const archiveDir = "archive"

// A Pruning moves old sent and completed files into one archive.
type Pruning struct {
	Before   time.Time
	DryRun   bool
	Keep     []string // the ids of handoffs that stay, however old they are
	Progress func(verb string, files int)

	Archive string // its path, if one was written
	Files   int
	Bytes   int64
	Damaged []*safedir.Damage // left where they are

	files, batches map[string][]string // what was archived, by worktree
}

// Prune archives and then removes. Nothing is removed before the archive would
// survive a power cut.
func Prune(p *project.Project, job *Pruning, now time.Time) error {
	job.files, job.batches = map[string][]string{}, map[string][]string{}
	if job.DryRun {
		return gatherOld(p, job, func(*queue.Item) error { return nil })
	}
	dir, _, err := p.MakeDir(p.Root, archiveDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	lock, err := dir.Lock(".lock") // two at once would archive the same files
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := writeArchive(p, job, dir, now); err != nil || job.Files == 0 {
		return err
	}
	removed := 0
	return queue.Each(p, func(q *queue.Queue) error {
		// Several at a time, since each removal may wait for the disk.
		for files := range slices.Chunk(job.files[q.Worktree], 1024) {
			if err := safedir.Parallel(len(files), func(i int) error { return q.Dir.Remove(files[i]) }); err != nil {
				return err
			}
			removed += len(files)
			job.Progress("removed", removed)
		}
		for _, batch := range job.batches[q.Worktree] {
			_ = q.Dir.Remove(batch) // it stays if anything else is in it
		}
		in, err := q.LockInbox()
		if err == nil {
			in.RefreshCounts()
			in.Unlock()
		}
		return err
	})
}

func writeArchive(p *project.Project, job *Pruning, dir safedir.Dir, now time.Time) error {
	const tmp = ".archive" + safedir.TmpExtension
	err := dir.Fill(tmp, func(file *os.File) error {
		buffered := bufio.NewWriterSize(file, 64<<10)
		zipped, _ := gzip.NewWriterLevel(buffered, gzip.BestSpeed) // a valid level
		archive := tar.NewWriter(zipped)
		err := gatherOld(p, job, func(item *queue.Item) error {
			data := item.Bytes()
			// Relative to the root, so that unpacking it there puts everything back.
			name := strings.TrimPrefix(strings.TrimPrefix(item.Path, p.Root+"/"), "/")
			err := archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(data)),
				Mode: int64(item.Mode), ModTime: item.Modified})
			if err == nil {
				_, err = archive.Write(data)
			}
			return err
		})
		return cmp.Or(err, archive.Close(), zipped.Close(), buffered.Flush(), file.Sync())
	})
	if err != nil || job.Files == 0 {
		return errors.Join(err, dir.Remove(tmp))
	}
	stem := "handoffs-" + now.UTC().Format("20060102T150405Z")
	name := stem + ".tar.gz"
	for n := 2; ; n++ {
		taken, err := dir.Exists(name)
		if err != nil {
			return err
		}
		if !taken {
			break
		}
		name = stem + "-" + strconv.Itoa(n) + ".tar.gz"
	}
	job.Archive = dir.Path(name)
	return cmp.Or(dir.Rename(tmp, name), dir.Sync("."))
}

func gatherOld(p *project.Project, job *Pruning, keep func(*queue.Item) error) error {
	needed, err := stillNeeded(p)
	if err != nil {
		return err
	}
	for _, id := range job.Keep {
		needed[id] = true
	}
	spared := func(item *queue.Item) bool {
		last := cmp.Or(item.Time(protocol.CancelledAt), item.Time(protocol.CompletedAt), item.Since(protocol.CreatedAt))
		return !last.Before(job.Before) || item.GivenUp() || needed[protocol.IDOf(item.Name())]
	}
	return queue.Each(p, func(q *queue.Queue) error {
		for _, dir := range []string{queue.SentDir, queue.CompletedDir} {
			names, err := q.Dir.List(dir)
			if err != nil {
				return err
			}
			slices.Sort(names)
			for _, name := range names {
				w, err := q.LoadWork(dir, name, queue.CollectDamage(&job.Damaged))
				if err != nil {
					return err
				}
				if len(w.Items) == 0 || slices.ContainsFunc(w.Items, spared) {
					continue
				}
				if err := job.take(q.Worktree, w, keep); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (job *Pruning) take(worktree string, w *queue.Work, keep func(*queue.Item) error) error {
	for _, item := range w.Items {
		if err := keep(item); err != nil {
			return err
		}
		job.files[worktree] = append(job.files[worktree], item.File)
		job.Files++
		job.Bytes += int64(len(item.Bytes()))
		job.Progress("read", job.Files)
	}
	if w.Batch {
		job.batches[worktree] = append(job.batches[worktree], w.File)
	}
	return nil
}

// stillNeeded returns the ids whose files must stay, however old they are.
func stillNeeded(p *project.Project) (map[string]bool, error) {
	needed := map[string]bool{}
	return needed, queue.Each(p, func(q *queue.Queue) error {
		ids, err := q.InUse()
		for _, id := range ids {
			needed[id] = true
		}
		return err
	})
}
