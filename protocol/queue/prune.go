package queue

import (
	"archive/tar"
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"swarmbox/protocol"
)

const archiveDir = "archive"

// A Pruning moves old sent and completed files into one archive.
type Pruning struct {
	Before   time.Time
	DryRun   bool
	Progress func(verb string, files int)

	Archive string // its path, if one was written
	Files   int
	Bytes   int64
	Damaged []*Damage // left where they are

	files, batches map[string][]string // what was archived, by worktree
}

// Prune archives and then removes. Nothing is removed before the archive would
// survive a power cut.
func (p *Project) Prune(job *Pruning, now time.Time) error {
	job.files, job.batches = map[string][]string{}, map[string][]string{}
	if job.DryRun {
		return p.gatherOld(job, func(*Item) error { return nil })
	}
	lock, err := p.LockLaunch() // two at once would archive the same files
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := p.archive(job, now); err != nil || job.Files == 0 {
		return err
	}
	removed := 0
	return p.InEach(func(q *Queue) error {
		// Several at a time, since each removal may wait for the disk.
		for files := range slices.Chunk(job.files[q.worktree], 1024) {
			errs := make([]error, len(files))
			together(len(files), writers, func(i int) { errs[i] = q.remove(files[i]) })
			if err := cmp.Or(errs...); err != nil {
				return err
			}
			removed += len(files)
			job.Progress("removed", removed)
		}
		for _, batch := range job.batches[q.worktree] {
			_ = q.remove(batch) // it stays if anything else is in it
		}
		in, err := q.LockInbox()
		if err == nil {
			in.storeTally(q.recount(math.MaxInt32))
			in.Unlock()
		}
		return err
	})
}

func (p *Project) archive(job *Pruning, now time.Time) error {
	runtime, err := p.runtime(p.Root, false)
	if err != nil {
		return err
	}
	defer runtime.Close()
	const tmp = archiveDir + tmpExtension
	err = runtime.fill(tmp, func(file *os.File) error {
		buffered := bufio.NewWriterSize(file, 64<<10)
		zipped, _ := gzip.NewWriterLevel(buffered, gzip.BestSpeed) // a valid level
		archive := tar.NewWriter(zipped)
		err := p.gatherOld(job, func(item *Item) error {
			data := item.Bytes()
			// Relative to the root, so that unpacking it there puts everything back.
			name := strings.TrimPrefix(strings.TrimPrefix(item.Path, p.Root+"/"), "/")
			err := archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(data)), Mode: int64(item.mode), ModTime: item.Modified})
			if err == nil {
				_, err = archive.Write(data)
			}
			return err
		})
		return cmp.Or(err, archive.Close(), zipped.Close(), buffered.Flush(), file.Sync())
	})
	if err != nil || job.Files == 0 {
		return errors.Join(err, runtime.remove(tmp))
	}
	stem := path.Join(archiveDir, "handoffs-"+now.UTC().Format("20060102T150405Z"))
	name := stem + ".tar.gz"
	for n := 2; ; n++ {
		if taken, err := runtime.exists(name); err != nil {
			return err
		} else if !taken {
			break
		}
		name = stem + "-" + strconv.Itoa(n) + ".tar.gz"
	}
	job.Archive = runtime.abs(name)
	return cmp.Or(runtime.rename(tmp, name), runtime.sync(archiveDir))
}

func (p *Project) gatherOld(job *Pruning, keep func(*Item) error) error {
	needed, err := p.stillNeeded()
	if err != nil {
		return err
	}
	spared := func(item *Item) bool {
		last := cmp.Or(item.Time(protocol.CancelledAt), item.Time(protocol.CompletedAt), item.Since(protocol.CreatedAt))
		return !last.Before(job.Before) || item.GivenUp() || needed[protocol.IDOf(item.Name())]
	}
	return p.InEach(func(q *Queue) error {
		for _, dir := range []string{sentDir, completedDir} {
			names, err := q.list(dir)
			if err != nil {
				return err
			}
			for name := range inOrder(names) {
				w, err := q.loadWork(dir, name, collect(&job.Damaged))
				if err != nil {
					return err
				} else if len(w.Items) == 0 || slices.ContainsFunc(w.Items, spared) {
					continue
				}
				if err := job.take(q.worktree, w, keep); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (job *Pruning) take(worktree string, w *Work, keep func(*Item) error) error {
	for _, item := range w.Items {
		if err := keep(item); err != nil {
			return err
		}
		job.files[worktree] = append(job.files[worktree], item.name)
		job.Files, job.Bytes = job.Files+1, job.Bytes+int64(len(item.Bytes()))
		job.Progress("read", job.Files)
	}
	if w.Batch {
		job.batches[worktree] = append(job.batches[worktree], w.name)
	}
	return nil
}

// stillNeeded returns the ids whose files are proof of something unfinished: a
// delivery that may be retried, a forward of current work, or a killed send.
func (p *Project) stillNeeded() (map[string]bool, error) {
	needed := map[string]bool{}
	err := p.InEach(func(q *Queue) error {
		dirs := []string{outboxDir, failedDir, outboxTmpDir}
		for _, role := range q.residents {
			dirs = append(dirs, roleFile(role, ""))
		}
		for _, dir := range dirs {
			names, err := q.list(dir)
			if err != nil {
				return err
			}
			for _, name := range names {
				// Marks and receipts put their own words before the name, without underscores.
				needed[protocol.IDOf(name)] = true
			}
		}
		return nil
	})
	delete(needed, "")
	return needed, err
}
