package engine

import (
	"errors"
	"maps"
	"slices"
	"time"
)

// Status is a snapshot of an engine. Later releases may add fields to it and to
// its parts. Memory is counted in bytes.
type Status struct {
	Devices   []DeviceStatus
	Keys      []KeyStatus // by name
	Jobs      []JobStatus // in the order that they are served
	Occupancy Occupancy
	Memory    MemoryStatus
	Counters  Counters
}

// DeviceStatus describes a card, or the CPU.
type DeviceStatus struct {
	Ordinal  int
	Name     string
	GPU      bool
	PCIBusID string // identifies a card to NVML
	Kernels  string // those that a card picked at start, for people to read
	// UsedMemory and PeakMemory are the engine's share of TotalMemory. They are
	// zero once the device is out of service.
	TotalMemory, UsedMemory, PeakMemory int64

	SetAside   bool  // it takes only urgent jobs; see Config.UrgentDevices
	Ungrouped  bool  // it kept giving wrong results in the passes that partitions share, and proves each alone
	Fault      error // why it is out of service; nil while it serves
	Partitions int64 // verified
	Failures   int64 // errors, hangs and invalid proofs

	// Job, Tag and Key are those of the partition that is computing, if any.
	Job string
	Tag any
	Key string
}

// KeyStatus describes a key that is loaded on at least one device. Its sizes are
// summed over the devices, and may change while it is loaded.
type KeyStatus struct {
	Name     string
	Tag      any    // the result of Key.Describe
	Form     string // for people to read, such as "plain" or "derived"
	Devices  []int  // ordinals
	Jobs     int    // unfinished jobs that refer to it
	LastUsed time.Time

	DeviceBytes   int64 // points, circuit, witness slots and workspace
	HostBytes     int64 // taken from Config.MemoryBudget
	CachedBytes   int64 // its share of the key cache, which is one for all devices
	StreamedBytes int64 // points that an ungrouped partition uploads; a group uploads those of bit variables once
	PinError      error // why streamed points are not pinned, if they are not
	Settling      bool  // a device still has tables to precompute when idle, which may make proofs faster
}

// JobStatus describes an unfinished job.
type JobStatus struct {
	ID               string
	Tag              any
	Key              string
	Priority         Priority
	Submitted        time.Time
	Started          bool // a partition has reached synthesis
	WaitsForDevice   bool // no partition has held a device's semaphore yet
	Partitions, Done int
}

// MemoryStatus is the state of Config.MemoryBudget.
type MemoryStatus struct {
	Budget, Used, Peak int64
	Keys               int64 // of Used: key points held in host memory
	Buffers            int64 // of Used: witness buffers, idle ones included, and the heap of gnark's solvers
	Pinned             int64 // of Used: registered with the driver
	// KeyCache is the part of Budget that Config.KeyCache sets aside, which is zero for an automatic
	// cache. Cached is what the cache holds, in either case. Neither counts in Used, Peak or Pinned.
	KeyCache, Cached int64
}

// Counters are totals since the engine was made.
type Counters struct {
	JobsProved, JobsFailed, JobsCancelled int64
	JobsRefused                           int64 // with ErrOverloaded
	DeadlinesAtRisk                       int64 // jobs unfinished halfway to their due time

	Partitions       int64 // verified
	Retries          int64 // partitions done again after a failure
	Preemptions      int64 // times that a partition yielded its device to a more urgent one
	StaleCompletions int64 // results dropped because their partition had moved to another worker

	KeyLoads, KeyEvictions int64 // one for each device
	BuffersAllocated       int64 // witness buffers

	DroppedLogRecords, DroppedEvents int64 // because Config.Logger or Config.OnEvent lagged
}

// OutOfService returns a channel that is closed when the last device has been taken
// out of service. From then on every job fails with ErrNoDevice.
func (e *Engine) OutOfService() <-chan struct{} { return e.outOfService }

// Status returns a snapshot of the engine. It may be called after Close.
func (e *Engine) Status() Status {
	var status Status
	e.locked(func() {
		status = Status{
			Devices: e.deviceStatus(), Keys: e.keyStatus(), Jobs: e.jobStatus(),
			Occupancy: e.occupancy.snapshot(), Memory: e.memoryStatus(), Counters: e.counters,
		}
	})
	for _, k := range status.Keys {
		status.Memory.Cached += k.CachedBytes
	}
	status.Counters.DroppedLogRecords, status.Counters.DroppedEvents = e.watchers.log.Dropped(), e.watchers.events.Dropped()
	for i, card := range e.cards {
		if device := &status.Devices[i]; device.Fault == nil { // one that hangs might not answer
			device.UsedMemory, device.PeakMemory = card.device.Memory()
		}
	}
	return status
}

func (e *Engine) deviceStatus() (devices []DeviceStatus) {
	for _, c := range e.cards {
		status := DeviceStatus{
			Ordinal: c.info.Ordinal, Name: c.info.Name, GPU: c.info.GPU, PCIBusID: c.info.PCIBusID, Kernels: c.info.Kernels, TotalMemory: c.info.TotalMemory,
			SetAside: c.setAside, Ungrouped: c.ungrouped, Fault: c.fault, Partitions: c.partitions, Failures: c.failures,
		}
		if j := c.computing; j != nil && c.fault == nil {
			status.Job, status.Tag, status.Key = j.ID, j.Tag, j.Key.Name
		}
		devices = append(devices, status)
	}
	return devices
}

func (e *Engine) keyStatus() (keys []KeyStatus) {
	for _, name := range slices.Sorted(maps.Keys(e.keys)) {
		k := e.keys[name]
		if k.opened == nil {
			continue
		}
		status := KeyStatus{Name: name, Tag: k.tag, Form: k.opened.Form, Jobs: k.jobs, LastUsed: k.lastUsed, HostBytes: k.hostBytes}
		for _, kc := range k.readyCopies() {
			placement := kc.loaded.Placement()
			status.Devices = append(status.Devices, kc.card.info.Ordinal)
			status.CachedBytes = max(status.CachedBytes, placement.CachedBytes)
			status.DeviceBytes += placement.DeviceBytes
			status.StreamedBytes += placement.StreamedBytes
			status.Settling = status.Settling || placement.Settling
			status.PinError = errors.Join(status.PinError, placement.PinError)
		}
		if len(status.Devices) > 0 {
			keys = append(keys, status)
		}
	}
	return keys
}

func (e *Engine) jobStatus() (jobs []JobStatus) {
	for _, j := range e.jobs {
		if !j.isPreload() {
			jobs = append(jobs, JobStatus{
				ID: j.ID, Tag: j.Tag, Key: j.Key.Name, Priority: j.Priority, Submitted: j.submitted,
				Started: !j.started.IsZero(), WaitsForDevice: !j.computed, Partitions: len(j.proofs), Done: len(j.proofs) - j.unproved,
			})
		}
	}
	return jobs
}

func (e *Engine) memoryStatus() MemoryStatus {
	m := &e.memory
	keys, buffers, peak := m.budget.Usage()
	status := MemoryStatus{Budget: e.cfg.MemoryBudget, KeyCache: e.cfg.fixedKeyCache(), Used: keys + buffers, Peak: peak, Keys: keys, Buffers: buffers}
	for _, b := range m.buffers {
		if b.pinnedBy != nil {
			status.Pinned += b.length
		}
	}
	return status
}
