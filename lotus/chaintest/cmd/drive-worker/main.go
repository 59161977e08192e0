// Command drive-worker measures what `kiln lotus-worker` adds to a daemon's proofs. It plays
// lotus-miner with Lotus's own API client, and sends the same simulated sectors through the worker
// and straight to the daemon. The daemon verifies every proof before it returns it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/lotus/storage/sealer/sealtasks"
	"github.com/filecoin-project/lotus/storage/sealer/storiface"
	"golang.org/x/sync/errgroup"

	"github.com/kilnzk/kiln/daemon/client"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/lotus/chaintest/standin"
)

var (
	kiln    = flag.String("kiln", "kiln", "the program")
	address = flag.String("addr", "", "the daemon")
	size    = flag.String("sector-size", "32GiB", "")
	task    = flag.String("task", "porep", "porep or window-post")
	count   = flag.Int("count", 8, "proofs by each route")
	jobs    = flag.Int("jobs", 4, "seal proofs at once")
)

type driver struct {
	size    fil.SectorSize
	daemon  *client.Client
	miner   *standin.Miner
	vanilla [][]byte // of the sectors from 1 up
}

func (*driver) Has(abi.SectorID, storiface.SectorFileType) bool { return true }
func (d *driver) Vanilla(r standin.VanillaRequest) []byte       { return d.vanilla[r.Sector.SectorNumber-1] }

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	d := new(driver)
	measure, known := map[string]func(context.Context) error{"porep": d.seal, "window-post": d.windowPoSt}[*task]
	if !known || *count < 2 || *jobs < 1 {
		return errors.New("-task is porep or window-post, -count at least 2, and -jobs at least 1")
	}
	if d.size, err = fil.ParseSectorSize(*size); err != nil {
		return err
	}
	if d.daemon, err = client.New(client.Config{Address: *address, AllowUnpublishedKeys: true}); err != nil {
		return err
	}
	defer d.daemon.Close()
	d.miner = standin.New(abi.SectorSize(d.size), d)
	defer d.miner.Close()
	state, err := os.MkdirTemp("", "drive-worker")
	if err != nil {
		return err
	}
	defer os.RemoveAll(state)

	worker := exec.CommandContext(ctx, *kiln, "lotus-worker", "--addr", *address, "--allow-unpublished-keys",
		"--tasks", *task, "--jobs", strconv.Itoa(*jobs), "--listen", ":0", "--state", state)
	worker.Env, worker.Stderr = append(os.Environ(), "MINER_API_INFO="+d.miner.APIInfo()), os.Stderr
	if err := worker.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, worker.Process.Signal(os.Interrupt), worker.Wait()) }()
	return measure(ctx)
}

func (d *driver) seal(ctx context.Context) error {
	// The daemon joins equal requests, so those that are out at once must differ.
	proofType := fil.Circuit{Kind: fil.PoRep, Size: d.size}.Usual()
	inputs := make([][]byte, *jobs)
	for i := range inputs {
		seal, err := simulate.Seal(ctx, simulate.Spec{Proof: proofType, MinerID: uint64(standin.Actor), SectorNumber: uint64(i)})
		if err != nil {
			return err
		}
		inputs[i] = seal.JSON(proofType)
	}
	worker, err := d.miner.Worker(ctx, sealtasks.TTCommit2)
	if err != nil {
		return err
	}
	through, err := sustain("through the worker", func(i int) error {
		sector := storiface.SectorRef{ID: abi.SectorID{Miner: standin.Actor, Number: abi.SectorNumber(i)}, ProofType: abi.RegisteredSealProof(proofType.Number)}
		call, err := worker.SealCommit2(ctx, sector, inputs[i])
		if err == nil {
			_, err = d.miner.Result(ctx, sealtasks.TTCommit2, call)
		}
		return err
	})
	if err != nil {
		return err
	}
	straight, err := sustain("straight", func(i int) error {
		_, err := d.daemon.SealCommitPhase2(ctx, inputs[i], abi.SectorNumber(i), standin.Actor)
		return err
	})
	if err == nil {
		fmt.Printf("the worker sustains %.1f%% of the daemon's rate, with C1 outputs of %.1f MB\n", 100*float64(straight)/float64(through), float64(len(inputs[0]))/1e6)
	}
	return err
}

// sustain keeps the daemon busy, and returns the mean time from one proof's end to the next's.
func sustain(route string, prove func(input int) error) (time.Duration, error) {
	var mu sync.Mutex
	var ends []time.Duration
	var group errgroup.Group
	start := time.Now()
	for input := range *jobs {
		group.Go(func() error {
			for n := input; n < *count; n += *jobs {
				if err := prove(input); err != nil {
					return err
				}
				mu.Lock()
				ends = append(ends, time.Since(start).Round(time.Millisecond))
				mu.Unlock()
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	interval := (ends[len(ends)-1] - ends[0]) / time.Duration(len(ends)-1)
	fmt.Printf("%s: a seal proof every %v; they ended at %v\n", route, interval.Round(time.Millisecond), ends)
	return interval, nil
}

func (d *driver) windowPoSt(ctx context.Context) error {
	circuit := fil.Circuit{Kind: fil.WindowPoSt, Size: d.size}
	proofType := abi.RegisteredPoStProof(circuit.Usual().Number)
	request, err := simulate.Request(ctx, simulate.Spec{Proof: circuit.Usual(), MinerID: uint64(standin.Actor), SectorNumber: 1})
	if err != nil {
		return err
	}
	d.vanilla = request.Payloads
	challenges := make([]storiface.PostSectorChallenge, len(d.vanilla))
	for i := range challenges {
		challenges[i] = storiface.PostSectorChallenge{SectorNumber: abi.SectorNumber(i + 1), Challenge: make([]uint64, circuit.SectorPaths())}
	}
	worker, err := d.miner.Worker(ctx, sealtasks.TTGenerateWindowPoSt)
	if err != nil {
		return err
	}
	var through, straight []time.Duration
	for range *count {
		start := time.Now()
		if _, err := d.daemon.GenerateSinglePartitionWindowPoStWithVanilla(ctx, proofType, standin.Actor, request.Randomness, d.vanilla, 0); err != nil {
			return err
		}
		straight, start = append(straight, time.Since(start).Round(time.Millisecond)), time.Now()
		if result, err := worker.GenerateWindowPoSt(ctx, proofType, standin.Actor, challenges, 0, request.Randomness); err != nil || len(result.Skipped) > 0 {
			return errors.Join(fmt.Errorf("no WindowPoSt, with %d sectors skipped", len(result.Skipped)), err)
		}
		through = append(through, time.Since(start).Round(time.Millisecond))
	}
	fmt.Printf("a WindowPoSt of %d sectors: straight %v, through the worker %v; the worker's slowest is %v over the fastest straight\n",
		len(challenges), straight, through, slices.Max(through)-slices.Min(straight))
	return nil
}
