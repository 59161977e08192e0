package bench

import (
	"fmt"

	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// A localReport is what can be known only of an engine in this process.
type localReport struct {
	Setup      setupReport `json:"setup"`
	PeakRAM    int64       `json:"peak_ram_bytes"`
	PeakVRAM   int64       `json:"peak_vram_bytes"`
	CPUSeconds float64     `json:"cpu_seconds"`
	DiskRead   int64       `json:"disk_read_bytes,omitempty"`
	// KeyCache is what that cache held at the end. PeakRAM includes it.
	KeyCache int64 `json:"key_cache_bytes,omitempty"`
	// The counts leave out the setup.
	Preemptions int64 `json:"preemptions"`
	Retries     int64 `json:"retries"`
	KeyLoads    int64 `json:"key_loads"`
}

// A setupReport covers all that happened before the clock started.
type setupReport struct {
	EngineSeconds float64     `json:"engine_start_seconds"`
	Keys          []keyReport `json:"keys"`
	WarmUpSeconds float64     `json:"warm_up_seconds"`
	PeakRAM       int64       `json:"peak_ram_bytes"`
}

type keyReport struct {
	Circuit string `json:"circuit"`
	// InMemory means that the load made a development key and read no file.
	InMemory bool `json:"made_in_memory"`
	// Form is "plain" or "derived".
	Form string `json:"form"`
	// OpenSeconds is for compiling the circuit and opening the key.
	OpenSeconds   float64 `json:"open_seconds"`
	LoadSeconds   float64 `json:"load_seconds"`
	DeviceBytes   int64   `json:"device_bytes"`
	HostBytes     int64   `json:"host_bytes"`
	StreamedBytes int64   `json:"streamed_bytes_per_partition"`
	PinError      string  `json:"pin_error,omitempty"`
}

func (k keyReport) times() string {
	load := "key loaded from its file"
	if k.InMemory {
		load = "insecure development key made in memory"
	}
	return fmt.Sprintf("circuit compiled and key opened in %s, %s in %s", seconds(k.OpenSeconds), load, seconds(k.LoadSeconds))
}

func (k keyReport) placement() string {
	text := fmt.Sprintf("%s form, %s of VRAM, %s of RAM, %s streamed for a lone partition",
		k.Form, bytesize.Format(k.DeviceBytes), bytesize.Format(k.HostBytes), bytesize.Format(k.StreamedBytes))
	if k.PinError != "" {
		text += " (not pinned: " + k.PinError + ")"
	}
	return text
}

// localRows adds the memory and the engine's counts to the current table.
func (p *page) localRows(r *localReport) {
	p.rowf("peak RAM\t%s while proving, %s during setup", bytesize.Format(r.PeakRAM), bytesize.Format(r.Setup.PeakRAM))
	if r.KeyCache > 0 {
		p.rowf("key cache\t%s of that RAM", bytesize.Format(r.KeyCache))
	}
	if r.PeakVRAM > 0 {
		p.rowf("peak VRAM\t%s", bytesize.Format(r.PeakVRAM))
	}
	if r.Preemptions+r.Retries+r.KeyLoads > 0 {
		p.rowf("interruptions\t%d preemptions, %d partitions redone, %d key loads", r.Preemptions, r.Retries, r.KeyLoads)
	}
}

func (p *page) setupTable(s setupReport) {
	p.headingf("Before the clock started")
	p.rowf("engine\tstarted in %s", seconds(s.EngineSeconds))
	for _, key := range s.Keys {
		p.rowf("%s\t%s", key.Circuit, key.times())
		p.rowf("\t%s", key.placement())
	}
	if s.WarmUpSeconds > 0 {
		p.rowf("warm-up\t%s", seconds(s.WarmUpSeconds))
	}
}
