package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kilnzk/kiln/internal/probe"
)

// control is an engine as its probe sees it.
type control struct{ e *Engine }

func (c control) OutOfService() <-chan struct{} { return c.e.outOfService }

func (c control) Status() probe.Status {
	e := c.e
	var status probe.Status
	e.locked(func() {
		e.occupancy.advance()
		status = probe.Status{
			Devices: e.deviceStatus(), Keys: e.keyStatus(), Jobs: e.jobStatus(),
			Occupancy: e.occupancy.Occupancy, Memory: e.memoryStatus(), Counters: e.counters,
		}
	})
	for i, card := range e.cards {
		if device := &status.Devices[i]; device.Fault == nil { // one that hangs might not answer
			device.UsedMemory, device.PeakMemory = card.device.Memory()
		}
	}
	return status
}

func (e *Engine) deviceStatus() (devices []probe.DeviceStatus) {
	for _, c := range e.cards {
		status := probe.DeviceStatus{Info: c.info, Fault: c.fault, Partitions: c.partitions, Failures: c.failures}
		if j := c.computing; j != nil && c.fault == nil {
			status.Job, status.Key = j.ID, j.Key.Name
		}
		devices = append(devices, status)
	}
	return devices
}

func (e *Engine) keyStatus() (keys []probe.KeyStatus) {
	for _, name := range slices.Sorted(maps.Keys(e.keys)) {
		k := e.keys[name]
		status := probe.KeyStatus{Name: name, Jobs: k.jobs, LastUsed: k.lastUsed}
		status.Form = k.form
		for _, kc := range k.readyCopies() {
			status.Devices = append(status.Devices, kc.card.info.Ordinal)
			status.DeviceBytes += kc.placement.DeviceBytes
			status.HostBytes += kc.placement.HostBytes
			status.StreamedBytes += kc.placement.StreamedBytes
			status.PinError = errors.Join(status.PinError, kc.placement.PinError)
		}
		if len(status.Devices) > 0 {
			keys = append(keys, status)
		}
	}
	return keys
}

func (e *Engine) jobStatus() (jobs []probe.JobStatus) {
	for _, j := range e.jobs {
		if !j.isPreload() {
			jobs = append(jobs, probe.JobStatus{
				ID: j.ID, Key: j.Key.Name, Priority: int(j.Priority), Submitted: j.submitted,
				Started: !j.started.IsZero(), Partitions: len(j.Partitions), Done: len(j.Partitions) - j.unproved,
			})
		}
	}
	return jobs
}

func (e *Engine) memoryStatus() probe.Memory {
	m := &e.memory
	status := probe.Memory{Budget: m.limit, Used: m.used(), Peak: m.peak, Keys: m.keyBytes, Buffers: m.bufferBytes}
	for _, b := range m.buffers {
		if b.pinnedBy != nil {
			status.Pinned += b.size
		}
	}
	for _, kc := range e.copies {
		if kc.isReady() && kc.card.info.GPU && kc.placement.PinError == nil && !e.switches.NoPinning {
			status.Pinned += kc.placement.HostBytes
		}
	}
	return status
}

// SetSwitches calls the devices under the mutex, which is what keeps the engine
// idle meanwhile.
func (c control) SetSwitches(ctx context.Context, s probe.Switches) error {
	e := c.e
	var err error
	waitErr := e.await(ctx, func() bool {
		if len(e.jobs) > 0 || e.tasks > 0 {
			return false
		}
		if s.NoPinning != e.switches.NoPinning {
			err = e.setPinned(!s.NoPinning)
		}
		e.switches = s
		return true
	})
	return errors.Join(waitErr, err)
}

// setPinned pins or unpins the streamed points. Buffers are unpinned at once, and
// pinned when they are next used.
func (e *Engine) setPinned(pinned bool) error {
	for _, b := range e.memory.buffers {
		if !b.isIdle() {
			continue
		}
		if b.unpin != nil {
			b.unpin()
		}
		b.pinTried, b.pinnedBy, b.unpin = false, nil, nil
	}
	var errs error
	for _, kc := range e.copies {
		if !kc.isReady() {
			continue
		}
		if err := kc.loaded.SetPinned(pinned); err != nil {
			errs = errors.Join(errs, fmt.Errorf("key %s on %v: %w", kc.key.name, kc.card, err))
		}
		kc.placement = kc.loaded.Placement()
	}
	return errs
}
