package proofs

import (
	"archive/tar"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A job is the text that tells one handoff from all others: its message or task.
var jobPattern = regexp.MustCompile(`job-\d+`)

// A share is one role's copy of a job, or with no role the sender's original.
type share struct{ job, role string }

// A ledger is what the agents know: what they sent, and what they were told.
type ledger struct {
	jobs     int
	owed     map[share]bool
	shown    map[share]bool
	promised []string // the paths after HANDOFF QUEUED and COMPLETED
}

func newLedger() ledger { return ledger{owed: map[share]bool{}, shown: map[share]bool{}} }

func (l ledger) clone() ledger {
	return ledger{
		jobs:     l.jobs,
		owed:     maps.Clone(l.owed),
		shown:    maps.Clone(l.shown),
		promised: slices.Clone(l.promised),
	}
}

func (s *swarm) newJob(to ...string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.jobs++
	job := fmt.Sprint("job-", s.jobs)
	for _, role := range append([]string{""}, to...) {
		s.owed[share{job, role}] = true
	}
	return job
}

// recordOutput enters what a helper printed for a role.
func (s *swarm) recordOutput(role, stdout string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.promised = append(s.promised, promisesIn(stdout)...)
	if strings.Contains(stdout, "PAYLOAD:") {
		for _, job := range jobPattern.FindAllString(stdout, -1) {
			s.shown[share{job, role}] = true
		}
	}
}

// promisesIn returns the paths that a helper's output says are safely stored.
func promisesIn(stdout string) (paths []string) {
	for line := range strings.Lines(stdout) {
		label, path, _ := strings.Cut(strings.TrimSpace(line), ": ")
		if label == "HANDOFF QUEUED" || label == "COMPLETED" {
			paths = append(paths, path)
		}
	}
	return paths
}

// neverDeliver takes back the copies of a job that some roles were to get.
func (s *swarm) neverDeliver(job string, roles ...string) {
	for _, role := range roles {
		delete(s.owed, share{job, role})
	}
	delete(s.owed, share{job: job})
}

// A stored is a handoff file as it lies on the disk.
type stored struct {
	path    string
	place   string // its folder within the queue, without any batch
	headers map[string]string
	whole   bool
}

func parse(path string, data []byte) stored {
	f := stored{path: path, headers: map[string]string{}}
	_, f.place, _ = strings.Cut(filepath.Dir(path), "/handoffs/")
	f.place, _, _ = strings.Cut(f.place, "/batch_")
	head, body, _ := strings.Cut(string(data), "\n\n")
	for line := range strings.Lines(head) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		f.headers[name] = value
	}
	f.whole = strings.HasSuffix(body, f.headers["message"]+f.headers["commit"]+"\n")
	if f.headers["action"] != "" {
		f.whole = strings.HasSuffix(body, "\n") // a task's mail has a body of the daemon's making
	}
	return f
}

func (f stored) share() share {
	return share{jobPattern.FindString(f.headers["message"] + f.headers["task"]), f.headers["recipient"]}
}

func isHandoff(path string) bool {
	return strings.HasSuffix(path, ".handoff") && !strings.Contains(path, "/gave_up/")
}

// walk visits what is in a folder, if that is there.
func (s *swarm) walk(dir string, visit func(path string, entry fs.DirEntry)) {
	if exists(dir) {
		check(s.t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil {
				visit(path, entry)
			}
			return err
		}))
	}
}

func (s *swarm) filesIn(dir string) (files []stored) {
	s.walk(dir, func(path string, _ fs.DirEntry) {
		if isHandoff(path) {
			data, err := os.ReadFile(path)
			check(s.t, err)
			files = append(files, parse(path, data))
		}
	})
	return files
}

// open counts a role's waiting and current work.
func (s *swarm) open(role string) (n int) {
	for _, f := range append(s.filesIn(s.queue(role, "inbox/new")), s.filesIn(s.queue(role, "inbox/in_process"))...) {
		if f.share().role == role {
			n++
		}
	}
	return n
}

// allHandoffs returns every handoff file, with the pruned ones as if they were put back.
func (s *swarm) allHandoffs() []stored {
	all := map[string]stored{}
	s.walk(filepath.Join(s.runtime(lead), "archive"), func(path string, entry fs.DirEntry) {
		if strings.HasSuffix(path, ".tar.gz") {
			s.unpack(path, all)
		}
	})
	for _, role := range queueOwners {
		for _, f := range s.filesIn(s.queue(role)) {
			all[f.path] = f
		}
	}
	return slices.Collect(maps.Values(all))
}

func (s *swarm) unpack(path string, into map[string]stored) {
	file, err := os.Open(path)
	check(s.t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	check(s.t, err)
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if err == io.EOF {
			return
		}
		check(s.t, err)
		data, err := io.ReadAll(archive)
		check(s.t, err)
		path := filepath.Join(s.root, header.Name)
		into[path] = parse(path, data)
	}
}

// audit holds a swarm whose work has all been done against its ledger.
func (s *swarm) audit() {
	s.t.Helper()
	var faults []string
	found, jobOf := map[share]int{}, map[string]string{}
	for _, f := range s.allHandoffs() {
		share, id := f.share(), f.headers["id"]
		cancelled := f.headers["cancelled_at"] != ""
		stamps := []string{f.headers["enqueued_at"], f.headers["dequeued_at"], f.headers["completed_at"]}
		found[share]++
		fault := ""
		switch {
		case !f.whole:
			fault = "torn"
		case f.place == "failed/dismissed" && !s.owed[share]:
		case !s.owed[share]:
			fault = "never sent"
		case found[share] > 1:
			fault = "doubled"
		case jobOf[id] != "" && jobOf[id] != share.job:
			fault = "its id is reused"
		case share.role == "" && f.place == "sent":
		case f.place != "inbox/completed" || !strings.HasPrefix(f.path, s.queue(share.role)):
			fault = "stranded"
		case !cancelled && !s.shown[share]:
			fault = "completed unseen"
		case !cancelled && slices.Contains(stamps, ""):
			fault = "a stamp is missing"
		}
		jobOf[id] = share.job
		if fault != "" {
			faults = append(faults, fmt.Sprintf("%s: %v in %s", fault, share, f.path))
		}
	}
	for share := range s.owed {
		if found[share] == 0 {
			faults = append(faults, fmt.Sprint("lost: ", share))
		}
	}
	if len(faults) > 0 {
		some := strings.Join(faults[:min(len(faults), 10)], "\n")
		s.fatalf("%d faults, among them:\n%s\n%s", len(faults), some, s.log())
	}
}

// expectedFiles matches the files that a runtime folder at rest may hold besides
// handoffs. Each has one name, or one for each handoff that is kept.
var expectedFiles = regexp.MustCompile(`/\.swarmforge/(` + strings.Join([]string{
	`roles\.tsv|handoff\.conf|\.gitignore|archive/(.*\.tar\.gz|\.lock)|(daemon|archive)/\.git/HEAD`,
	`handoffs/(published/(roles\.tsv|handoff\.conf|tmux-socket)|branch)`,
	`daemon/(launch\.lock|handoffd\.(lock|log|log\.1))`,
	`handoffs/(\.git(/.*)?|sequence|handoffd\.lock|failed/.*\.error)`,
	`handoffs/inbox/(lock|tally|gave_up/.*)`,
	`handoffs/tasks/(lock|adopted|(open|ended|events)/.*\.json)`,
	`handoffs/roles/\w+/(unseen|audit|uncommitted|cancelled\.\w+|listening\.lock|doorbell)`,
}, "|") + `)$`)

// litter returns whatever else is there, and any batch left in process.
func (s *swarm) litter() (paths []string) {
	for _, role := range queueOwners {
		s.walk(s.runtime(role), func(path string, entry fs.DirEntry) {
			stray := !entry.IsDir() && !isHandoff(path) && !expectedFiles.MatchString(path)
			if stray || strings.Contains(path, "/in_process/") {
				paths = append(paths, path)
			}
		})
	}
	return paths
}
