package daemon

import (
	"fmt"
	"sync"
	"time"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/daemon/internal/promtext"
	"github.com/kilnzk/kiln/internal/cuzk"
)

// keptFailures is how many failed jobs the status shows.
const keptFailures = 20

type failureStatus struct {
	JobID     string    `json:"job_id"`
	RequestID string    `json:"request_id"`
	Kind      string    `json:"proof_kind"`
	Sectors   string    `json:"sectors,omitempty"` // of a PoSt
	Cause     string    `json:"cause"`             // as in kiln_job_failures_total
	Error     string    `json:"error"`             // its first 1000 characters
	Time      time.Time `json:"time"`
}

// recentFailures keeps the latest failed jobs. Its zero value is ready for concurrent use.
type recentFailures struct {
	mu     sync.Mutex
	latest []failureStatus // newest first; replaced rather than edited
}

func (r *recentFailures) add(job *jobs.Job, err error) {
	failure := failureStatus{job.ID, job.RequestID, promtext.QueueName(job.Kind), job.Sectors, cuzk.Cause(err), fmt.Sprintf("%.1000s", err), time.Now()}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.latest = append([]failureStatus{failure}, r.latest[:min(len(r.latest), keptFailures-1)]...)
}

func (r *recentFailures) list() []failureStatus {
	r.mu.Lock()
	defer r.mu.Unlock()
	return append([]failureStatus{}, r.latest...)
}
