package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/gpu"
	"github.com/kilnzk/kiln/internal/backend/gpu/timing"
	"github.com/kilnzk/kiln/internal/device"
)

// A Kernel is an operation that Kernels can time.
type Kernel string

// The kernels.
const (
	MSMG1 Kernel = "msm-g1"
	MSMG2 Kernel = "msm-g2"
	NTT   Kernel = "ntt"
)

// Kernels times each kernel on random inputs of each size 2^logSize, repeats times,
// and checks the results. The inputs are on the device before the clock starts.
// Without sizes it takes a range that suits the device. A size that does not fit the
// card is reported as skipped.
//
// Of the options it uses Progress, and the engine's VRAM limit.
func Kernels(ctx context.Context, options Options, dev backend.Device, kernels []Kernel, logSizes []int, repeats int) (_ Report, err error) {
	r, timer, defaultSizes := &kernelsReport{Machine: thisMachine()}, timeOnCPU, []int{12, 14, 16}
	if info := dev.Info(); info.GPU {
		r.Machine, timer, defaultSizes = thisMachine(info.Name), timerOn(dev, options.Engine.VRAMLimit), []int{20, 22, 24, 26, 27}
		r.Machine.Kernels = []string{info.Kernels}
	}
	if len(logSizes) == 0 {
		logSizes = defaultSizes
	}
	progress := newProgressLog(options.Progress)
	progress.printf("timing on %v", r.Machine)
	for i := 0; i < len(kernels)*len(logSizes) && err == nil; i++ {
		result := kernelReport{Kernel: kernels[i/len(logSizes)], LogSize: logSizes[i%len(logSizes)]}
		if err = result.measure(ctx, timer, repeats, progress); err == nil {
			r.Results = append(r.Results, result)
		}
	}
	r.header = newHeader("kernels", err)
	return r, err
}

// A kernelTimer returns the times of checked runs.
type kernelTimer = func(ctx context.Context, kernel Kernel, logSize, repeats int) ([]time.Duration, error)

func timerOn(card backend.Device, vramLimit int64) kernelTimer {
	return func(ctx context.Context, kernel Kernel, logSize, repeats int) ([]time.Duration, error) {
		b := timing.Bench{Card: gpu.CardOf(card), NewMultiplier: card.NewMultiplier, VRAMLimit: vramLimit, Repeats: repeats}
		times, err := map[Kernel]func(context.Context, int) (timing.Times, error){MSMG1: b.G1, MSMG2: b.G2, NTT: b.NTT}[kernel](ctx, logSize)
		return times.Ours, err
	}
}

type kernelsReport struct {
	header
	Machine machine        `json:"machine"`
	Results []kernelReport `json:"results"`
}

type kernelReport struct {
	Kernel  Kernel       `json:"kernel"`
	LogSize int          `json:"log_size"`
	Seconds distribution `json:"seconds,omitzero"`
	Skipped string       `json:"skipped,omitempty"`
}

func (k *kernelReport) measure(ctx context.Context, timer kernelTimer, repeats int, progress *progressLog) error {
	times, err := timer(ctx, k.Kernel, k.LogSize, repeats)
	switch {
	case errors.Is(err, device.ErrNoRoom):
		k.Skipped = err.Error()
		progress.printf("%s 2^%d: skipped: %v", k.Kernel, k.LogSize, err)
	case err != nil:
		return fmt.Errorf("%s 2^%d: %w", k.Kernel, k.LogSize, err)
	default:
		k.Seconds = distributionOf(times, time.Duration.Seconds)
		progress.printf("%s 2^%d: %s", k.Kernel, k.LogSize, seconds(k.Seconds.P50))
	}
	return nil
}

func (r *kernelsReport) WriteText(w io.Writer) error {
	p := newPage(r.header, fmt.Sprintf("kernels on %v, checked against closed forms", r.Machine))
	p.headingf("Kernel\tsize\truns\tleast\tmedian\tmost\telements a second")
	for _, k := range r.Results {
		if k.Skipped != "" {
			p.rowf("%s\t2^%d\t0\t-\t-\t-\tskipped: %s", k.Kernel, k.LogSize, k.Skipped)
			continue
		}
		s := k.Seconds
		p.rowf("%s\t2^%d\t%d\t%s\t%s\t%s\t%s M", k.Kernel, k.LogSize, s.Count,
			seconds(s.Min), seconds(s.P50), seconds(s.Max), threeDigits(float64(int(1)<<k.LogSize)/s.P50/1e6))
	}
	return p.writeTo(w)
}
