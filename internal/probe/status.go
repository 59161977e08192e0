package probe

import (
	"time"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
)

// Status is a snapshot of an engine.
type Status struct {
	Devices   []DeviceStatus
	Keys      []KeyStatus // by name
	Jobs      []JobStatus // in the order that they are served
	Occupancy Occupancy
	Memory    Memory
	Counters  Counters
}

// DeviceStatus describes one device.
type DeviceStatus struct {
	device.Info
	UsedMemory, PeakMemory int64
	Fault                  error // why it is out of service; nil while it serves
	Partitions             int64 // verified
	Failures               int64
	// Job and Key are those of the partition that holds the semaphore, if any.
	Job, Key string
}

// KeyStatus describes a key that is loaded on at least one device.
type KeyStatus struct {
	Name     string
	Jobs     int // unfinished jobs that refer to it
	LastUsed time.Time
	// Placement is summed over the devices.
	backend.Placement
	Devices []int // ordinals
}

// JobStatus describes an unfinished job.
type JobStatus struct {
	ID, Key          string
	Priority         int
	Submitted        time.Time
	Started          bool // a partition has reached synthesis
	Partitions, Done int
}

// A Stage is a place that a partition occupies.
type Stage int

// The stages, in order.
const (
	Synthesizing Stage = iota
	InQueue
	Staging // from pickup until it holds the semaphore, and while preempted
	Computing
	Collecting
	Verifying
	Stages // their number
)

func (s Stage) String() string {
	return [...]string{"synthesis", "queue", "stage", "compute", "collect", "verify"}[s]
}

// Occupancy counts the partitions in each stage.
type Occupancy struct {
	Now, Peak [Stages]int
	// Busy is the time for which each stage has held at least one partition.
	Busy [Stages]time.Duration
	// Overlapped is the time for which three or more stages have done so at once.
	Overlapped time.Duration
}

// Memory is the state of the host memory budget, in bytes.
type Memory struct {
	Budget, Used, Peak int64
	Keys               int64 // of Used: key points held in host memory
	Buffers            int64 // of Used: witness buffers, idle ones included
	Pinned             int64 // of Used: registered with the driver
}

// Counters are totals since the engine was made.
type Counters struct {
	JobsProved, JobsFailed, JobsCancelled, JobsRefused int64
	Partitions                                         int64 // verified
	Retries, Preemptions, StaleCompletions             int64
	DeadlinesAtRisk                                    int64
	KeyLoads, KeyEvictions, BuffersAllocated           int64
}
