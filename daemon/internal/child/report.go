package child

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
	"github.com/kilnzk/kiln/internal/trace/waterfall"
)

func (p *prover) Report(context.Context) (link.Report, error) {
	if !p.opened.Load() {
		return link.Report{}, nil
	}
	return p.report(), nil
}

func (p *prover) LastReport(ctx context.Context) (link.Report, error) {
	select {
	case <-ctx.Done():
		return link.Report{}, ctx.Err()
	case <-p.engine.OutOfService():
	}
	report, err := p.report(), engine.ErrNoDevice
	for _, card := range report.Cards {
		err = fmt.Errorf("%w; card %d: %s", err, card.Ordinal, card.Fault)
	}
	report.Fault = link.FailureOf(err)
	return report, nil
}

func (p *prover) Chart(context.Context) (json.RawMessage, error) {
	return json.Marshal(waterfall.NewChart(p.timeline.Snapshot()))
}

func (p *prover) report() link.Report {
	status := p.engine.Status()
	report := link.Report{
		Stages: map[string]int{}, LeftOut: leftOut(p.env.LeftOut, status.Devices),
		Used: status.Memory.Used, Pinned: status.Memory.Pinned + status.Memory.Cached, Resident: memlimit.ResidentBytes(),
		Totals: link.Totals{
			DeadlinesAtRisk: uint64(status.Counters.DeadlinesAtRisk), DroppedEvents: uint64(status.Counters.DroppedEvents),
			DroppedLogLines: uint64(p.out.Lost() + status.Counters.DroppedLogRecords),
		},
	}
	for stage, partitions := range status.Occupancy.Now {
		report.Stages[string(stage)] = partitions
	}
	for _, device := range status.Devices {
		report.Cards = append(report.Cards, p.describeCard(device))
	}
	for _, key := range status.Keys {
		report.Keys = append(report.Keys, link.Key{
			CircuitID: key.Name, Device: key.DeviceBytes, Host: key.HostBytes, Streamed: key.StreamedBytes > 0, Jobs: key.Jobs,
			Form: key.Form, Origin: keyOrigin(key),
		})
	}
	return report
}

func (p *prover) describeCard(device engine.DeviceStatus) link.Card {
	card := link.Card{
		Ordinal: device.Ordinal, Name: device.Name, InService: device.Fault == nil, Ungrouped: device.Ungrouped, Faults: device.Failures,
		Workers: p.env.Config.WorkersPerDevice, Total: device.TotalMemory, Held: device.UsedMemory, CurrentJob: device.Job,
	}
	if job, ok := device.Tag.(*Job); ok { // a warm-up proof has no tag
		card.CurrentJob = job.ID
	}
	if device.Fault != nil {
		card.Fault = device.Fault.Error()
	}
	p.sensors.describe(&card)
	return card
}

func keyOrigin(key engine.KeyStatus) string {
	switch info, _ := key.Tag.(filecoin.KeyTag); {
	case info.Insecure:
		return "insecure"
	case info.Published:
		return "published"
	}
	return "unpublished"
}

// leftOut returns the cards that the next prover must not open: those that are out of service
// by their own fault. One could end CUDA for it too, or hang while a WinningPoSt waits. If that
// would leave none, all are tried again.
func leftOut(before link.LeftOut, devices []engine.DeviceStatus) link.LeftOut {
	faulty, usable := link.LeftOut{}, false
	for _, device := range devices {
		switch ended, _ := errors.AsType[*engine.CUDAEndedError](device.Fault); {
		case device.Fault == nil, ended != nil && ended.Device != device.Ordinal:
			usable = true
		case device.PCIBusID != "":
			faulty[device.PCIBusID] = cmp.Or(before[device.PCIBusID], device.Fault.Error())
		}
	}
	if !usable {
		return nil
	}
	return faulty
}

// afterFailedOpen is leftOut for an engine that did not start. Only a card that ended CUDA can
// have kept another from working.
func afterFailedOpen(before link.LeftOut, err error) link.LeftOut {
	ended, ok := errors.AsType[*engine.CUDAEndedError](err)
	if !ok {
		return nil
	}
	after := link.LeftOut{ended.PCIBusID: ended.Error()}
	maps.Copy(after, before)
	return after
}
