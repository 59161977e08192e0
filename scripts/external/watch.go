package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kilnzk/kiln/engine"
)

// A watcher receives the events of the jobs whose Tag it is.
type watcher chan engine.Event

func newWatcher() watcher { return make(watcher, 1024) }

// onEvent is the engine's OnEvent. It leaves out a card's spans, of which there may
// be thousands.
func onEvent(event engine.Event) {
	if w, ok := event.Tag.(watcher); ok && event.Kind != engine.DeviceSpan {
		w <- event
	}
}

// report prints the events of a job that has been proved. They may arrive after
// Prove has returned, so it waits for the last.
func (w watcher) report() error {
	var kinds []engine.EventKind
	for timeout := time.After(time.Minute); !slices.Contains(kinds, engine.JobEnd); {
		select {
		case event := <-w:
			kinds = append(kinds, event.Kind)
		case <-timeout:
			return fmt.Errorf("the job's end was not reported after %v", kinds)
		}
	}
	if kinds[0] != engine.JobStart || !slices.Contains(kinds, engine.PartitionDone) {
		return fmt.Errorf("the job's events lack its start or a verified partition: %v", kinds)
	}
	fmt.Println("events:", kinds)
	return nil
}

// reportStatus prints the status of an engine that has proved one job.
func reportStatus(status engine.Status) error {
	if status.Counters.JobsProved != 1 || len(status.Jobs) != 0 || len(status.Keys) != 1 {
		return errors.New("the status does not show one proved job and its key")
	}
	fmt.Printf("status: key %s is loaded on devices %v; partitions verified: %d\n",
		status.Keys[0].Name, status.Keys[0].Devices, status.Counters.Partitions)
	return nil
}
