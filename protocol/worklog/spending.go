package worklog

import (
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/task"
)

// A Receipt says where the output for one handoff went, and what all its runs cost.
// The first handoff of a batch bears the cost of the batch.
type Receipt struct {
	Log  string `json:"log"`
	Runs int    `json:"runs,omitempty"`
	protocol.Usage
}

// ReceiptOf returns the receipt for a handoff's id. Without one, Log is "".
func ReceiptOf(q *queue.Queue, id string) (r Receipt) {
	if _, err := q.Dir.ReadJSON(logFile(id, ".json"), protocol.MaxConfig, &r); err != nil {
		return Receipt{}
	}
	r.Log = q.Dir.Path(path.Join(logsDir, path.Base(r.Log)))
	return r
}

// A Bill adds up the receipts of a task's steps.
type Bill struct {
	Runs int
	Logs []string // the oldest first
	protocol.Usage
}

// BillsOf returns a bill for each of some lists of steps.
func BillsOf(p *project.Project, tasks ...[]task.Step) []Bill {
	bills := make([]Bill, len(tasks))
	_ = queue.Each(p, func(q *queue.Queue) error { // status names a queue that cannot be read
		for i, steps := range tasks {
			for _, step := range steps {
				isHere := func(worker string) bool { return slices.Contains(step.To, protocol.RoleOf(worker)) }
				if step.Parked != "" || !slices.ContainsFunc(q.Residents, isHere) {
					continue
				}
				if receipt := ReceiptOf(q, step.ID); receipt.Log != "" {
					bills[i].Runs += receipt.Runs
					bills[i].Add(receipt.Usage)
					bills[i].Logs = append(bills[i].Logs, receipt.Log)
				}
			}
		}
		return nil
	})
	for _, bill := range bills {
		// Their names start with the time of the handoff.
		slices.SortStableFunc(bill.Logs, func(a, b string) int { return strings.Compare(path.Base(a), path.Base(b)) })
	}
	return bills
}

// An expense is what one run has cost, and when that was last known to grow.
type expense struct {
	At time.Time `json:"at"`
	protocol.Usage
}

// expensesFile, in a worker's own folder of the queue, has its runs of the last day. Only that
// worker writes it, so it needs no lock, also across machines.
const expensesFile = "expenses.json"

// day is the time over which the setting `budget` counts.
const day = 24 * time.Hour

func expensesOf(q *queue.Queue, worker string, now time.Time) (all []expense) {
	_, _ = q.Dir.ReadJSON(queue.RoleFile(worker, expensesFile), queue.MaxCopy, &all) // there may be none
	return slices.DeleteFunc(all, func(e expense) bool { return now.Sub(e.At) >= day })
}

// SpentUntil returns when the runs of the last 24 hours will be within a budget again, or the zero
// time if they are.
func SpentUntil(p *project.Project, budget protocol.Amount, now time.Time) time.Time {
	if budget.Value == 0 {
		return time.Time{}
	}
	var all []expense
	_ = queue.Each(p, func(q *queue.Queue) error { // status names a queue that cannot be read
		for _, worker := range q.Residents {
			all = append(all, expensesOf(q, worker, now)...)
		}
		return nil
	})
	slices.SortFunc(all, func(a, b expense) int { return b.At.Compare(a.At) })
	var total protocol.Usage
	for _, e := range all {
		if total.Add(e.Usage); budget.IsSpent(total) {
			return e.At.Add(day)
		}
	}
	return time.Time{}
}

// A Meter records the cost of one run as it grows, so that a run which is killed counts too.
type Meter struct {
	log     *Log
	receipt Receipt // before this run
	earlier []expense
	noted   protocol.Usage
}

// StartRun counts one more run of the log's work.
func (l *Log) StartRun(now time.Time) (*Meter, error) {
	m := &Meter{log: l, receipt: ReceiptOf(l.q, l.id), earlier: expensesOf(l.q, l.worker, now)}
	m.receipt.Runs++
	return m, l.store(l.id, m.receipt)
}

// Note replaces what the run is known to have cost.
func (m *Meter) Note(usage protocol.Usage, now time.Time) error {
	if usage == m.noted {
		return nil
	}
	l, receipt := m.log, m.receipt
	receipt.Add(usage)
	err := errors.Join(l.store(l.id, receipt),
		l.q.Dir.ReplaceJSON(queue.RoleFile(l.worker, expensesFile), append(m.earlier, expense{now, usage})))
	if err == nil {
		m.noted = usage
	}
	return err
}

func (l *Log) store(id string, r Receipt) error {
	r.Log = path.Base(l.name)
	data, _ := json.Marshal(r) // plain fields
	return l.q.Dir.ReplaceUnsynced(logFile(id, ".json"), data)
}
