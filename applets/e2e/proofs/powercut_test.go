//go:build powercut

package proofs

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// A disk is an ext4 image on a loop device. The image holds what the kernel has
// written to the device, and nothing that it still keeps in memory.
type disk struct {
	t          *testing.T
	image, dir string
}

func newDisk(t *testing.T) *disk {
	d := &disk{t, filepath.Join(memoryDir(t), "image"), tempDir(t)}
	d.run("mkfs.ext4", "-q", "-b", "4096", "-N", "1500", "-O", "has_journal",
		"-E", "lazy_itable_init=0,lazy_journal_init=0", d.image, "12M")
	d.mount()
	t.Cleanup(d.unmount)
	return d
}

func (d *disk) run(name string, args ...string) { output(d.t, exec.Command(name, args...)) }

// mount turns off the kindnesses that would hide a missing sync: the timed
// commit, and flushing a file that is renamed over another.
func (d *disk) mount() { d.run("mount", "-o", "loop,commit=3600,noauto_da_alloc", d.image, d.dir) }

// unmount waits for a helper's git, which may still be leaving.
func (d *disk) unmount() {
	if !eventually(func() bool { return exec.Command("umount", d.dir).Run() == nil }) {
		d.t.Fatalf("%s stays busy", d.dir)
	}
}

// flush writes everything out.
func (d *disk) flush() { d.run("sync", "--file-system", d.dir) }

// commit writes out every name but no file's bytes, as another program's sync does.
func (d *disk) commit() {
	file, err := os.CreateTemp(d.dir, "")
	check(d.t, err)
	defer os.Remove(file.Name())
	defer file.Close()
	check(d.t, file.Sync())
}

// cut copies the image while it is mounted, and mounts the copy in its place.
func (d *disk) cut() {
	data, err := os.ReadFile(d.image)
	check(d.t, err)
	d.unmount()
	check(d.t, os.Remove(d.image))
	check(d.t, os.WriteFile(d.image, data, 0o600))
	d.mount()
}

// An outage is what happens between a kill and the power cut.
type outage string

const (
	atOnce      outage = "at once"
	afterCommit outage = "after a commit"
	afterNext   outage = "after the next call"
)

// The power fails before each step of each scenario, and after its last.
func TestPowerCut(t *testing.T) {
	var cuts atomic.Int64
	pool := newPool(t, 6)
	for _, sc := range scenarios {
		for _, when := range []outage{atOnce, afterCommit, afterNext} {
			pool.run(sc.name+"/"+string(when), func(t *testing.T) {
				d := newDisk(t)
				tr := sc.trial(newSwarm(t, d.dir, sc.settings...))
				for n, broken := 1, true; broken; n++ {
					broken = tr.cutAt(n, d, when)
					cuts.Add(1)
				}
			})
		}
	}
	pool.Wait()
	t.Logf("%d power cuts", cuts.Load())
}

func (tr *trial) cutAt(n int, d *disk, when outage) bool {
	tr.reset()
	d.flush()
	p, broken := tr.breakAt(n, func(s step) bool { return s.kind != looks }, fate{kill: true})
	switch {
	case when == afterCommit:
		d.commit()
	case when == afterNext && broken:
		tr.next(p)
	}
	second := time.Now().Unix()
	d.cut()
	if tr.sends() || tr.course != nil {
		// No machine restarts within the second, and ids rest on that: a cut may set the counter back.
		eventually(func() bool { return time.Now().Unix() > second })
	}
	if missing := tr.brokenPromises(); len(missing) > 0 {
		tr.fatalf("the power cut undid %v", missing)
	}
	// An operator who was told that nothing changed has no promise, and looks again.
	if broken && (when != afterNext || tr.call.args[0] == "swarmbox") {
		tr.next(p)
	}
	if tr.sends() {
		tr.send(tr.call) // a draft that came back must not be queued twice
	}
	tr.settle()
	return broken
}

// brokenPromises returns the files that a helper reported and that are not there, whole.
func (tr *trial) brokenPromises() []string {
	files := tr.allHandoffs()
	return slices.DeleteFunc(slices.Clone(tr.promised), func(path string) bool {
		return slices.ContainsFunc(files, func(f stored) bool {
			// Only the operator's retry takes completed work back.
			retried := f.headers["failed_reason"] != "" && filepath.Base(f.path) == filepath.Base(path)
			return f.whole && (f.path == path || retried)
		})
	})
}

// The control: with the syncs taken out, the same cuts must do damage.
func TestPowerCutWithoutSyncs(t *testing.T) {
	for _, sc := range scenarios {
		if !slices.Contains([]string{"send", "deliver a broadcast", "done with a task", "done with a batch"}, sc.name) {
			continue
		}
		for _, c := range []struct {
			when    outage
			skipped string
		}{{afterCommit, "files"}, {atOnce, "any kind"}} {
			if c.when == atOnce && strings.HasPrefix(sc.name, "deliver") {
				continue // a delivery that is undone whole is just made again
			}
			t.Run(fmt.Sprintf("%s/no syncs of %s", sc.name, c.skipped), func(t *testing.T) {
				d := newDisk(t)
				tr := sc.trial(newSwarm(t, d.dir, sc.settings...))
				tr.reset()
				d.flush()
				tr.run(func(s step) fate {
					info, err := os.Stat(s.path)
					return fate{skip: s.kind == syncs && err == nil && (c.when == atOnce || !info.IsDir())}
				})
				if c.when == afterCommit {
					d.commit()
				}
				d.cut()
				torn := slices.DeleteFunc(tr.allHandoffs(), func(f stored) bool { return f.whole })
				if missing := tr.brokenPromises(); len(missing)+len(torn) == 0 {
					t.Error("the cut did no damage, so it proves nothing")
				} else {
					t.Logf("%d reported files are missing, and %d files are torn", len(missing), len(torn))
				}
			})
		}
	}
}

// The power fails before each step of taking a result in, and after the last. The agent's own
// files have reached the disk by then, or else it would rightly have to work again.
func TestPowerCutInTakingAResultIn(t *testing.T) {
	var cuts atomic.Int64
	pool := newPool(t, 6)
	for _, when := range []outage{afterCommit, atOnce} {
		eachLeg(pool, string(when), func(t *testing.T, l leg, outside bool) {
			if l.steps == "" {
				return // a note has no commits to take in
			}
			d := newDisk(t)
			l.lastly = "sync --file-system ."
			tr := newFolderTrial(t, d.dir, l, outside)
			for n, broken := 1, true; broken; n++ {
				broken = tr.cutAt(n, d, when)
				cuts.Add(1)
			}
		})
	}
	pool.Wait()
	t.Logf("%d power cuts", cuts.Load())
}

func (tr *folderTrial) cutAt(n int, d *disk, when outage) (broken bool) {
	tr.begin(fmt.Sprint("a power cut at step ", n), n)
	p := tr.run(func(s step) fate {
		if s.kind == looks || !strings.HasPrefix(s.path, tr.home) || !exists(tr.home+"/commits") {
			return fate{}
		}
		if n--; n != 0 {
			return fate{}
		}
		tr.doing += ", " + s.String()
		return fate{kill: true}
	})
	if when == afterCommit {
		d.commit()
	}
	second := time.Now().Unix()
	d.cut()
	eventually(func() bool { return time.Now().Unix() > second }) // as no machine restarts within the second
	if tr.outside && p.ok() && tr.has(tr.role) {
		tr.fatalf("the power cut undid what the agent was told: %v", p)
	}
	tr.recover(p)
	return n <= 0
}
