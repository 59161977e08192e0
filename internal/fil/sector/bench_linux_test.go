package sector_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/sector"
	"github.com/kilnzk/kiln/internal/fil/sector/sectortest"
	"github.com/kilnzk/kiln/internal/fil/task"
)

var (
	soundSectors = flag.Int("sectors", 2349, "how many sound sectors BenchmarkPartition reads")
	readTimeout  = flag.Duration("read-timeout", 2*time.Second, "its time limit for a sector")
	useFUSE      = flag.Bool("fuse", false, "have it mount a file system that hangs, which takes root")
)

// BenchmarkPartition reads a partition of sparse 32 GiB files, and before them in the same call 100
// sectors that hang. An iteration lasts until those have been named too. The proofs are validated.
func BenchmarkPartition(b *testing.B) {
	const hungSectors = 100
	store, reader := b.TempDir(), sector.Reader{Timeout: *readTimeout}
	hung := hungMount(b, &reader)
	model := sectortest.Write(b, store, fil.Size32GiB, 0, 2)
	var requests []sector.Request
	for i := range hungSectors + *soundSectors {
		f := model
		f.Number, f.Sealed, f.Cache = uint64(i), fmt.Sprint(model.Sealed, "-", i), fmt.Sprint(model.Cache, "-", i)
		if i < hungSectors {
			f.Sealed, f.Cache = strings.Replace(f.Sealed, store, hung, 1), strings.Replace(f.Cache, store, hung, 1)
		} else {
			require.NoError(b, errors.Join(os.Link(model.Sealed, f.Sealed), os.Symlink(model.Cache, f.Cache)))
		}
		requests = append(requests, challenged(f))
	}
	var cpu time.Duration
	for b.Loop() {
		cpu -= cpuTime(b)
		proofs, err := reader.VanillaProofs(b.Context(), requests)
		cpu += cpuTime(b)
		b.StopTimer()
		var faulty *task.SectorsError
		require.ErrorAs(b, err, &faulty)
		require.Len(b, faulty.Bad, hungSectors, "%v", faulty.Bad[len(faulty.Bad)-1].Err)
		require.ErrorContains(b, faulty.Bad[0].Err, "gave up on")
		_, err = task.Parse(b.Context(), task.Request{Payloads: proofs[hungSectors:]})
		require.NoError(b, err)
		b.StartTimer()
	}
	b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/op")
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// hungMount returns a FUSE mount whose server never answers. Without -fuse, it makes the
// reader block a thread for each file under the folder that it returns.
func hungMount(b *testing.B, reader *sector.Reader) string {
	dir := filepath.Join(b.TempDir(), "hung")
	if *useFUSE {
		require.NoError(b, os.Mkdir(dir, 0o755))
		fd, err := syscall.Open("/dev/fuse", syscall.O_RDWR|syscall.O_CLOEXEC, 0)
		require.NoError(b, err)
		require.NoError(b, syscall.Mount("hung", dir, "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", fd)))
		b.Cleanup(func() { require.NoError(b, errors.Join(syscall.Close(fd), syscall.Unmount(dir, syscall.MNT_DETACH))) })
		return dir
	}
	var pipe [2]int
	require.NoError(b, syscall.Pipe(pipe[:]))
	b.Cleanup(func() { _, _ = syscall.Close(pipe[1]), syscall.Close(pipe[0]) })
	*reader = reader.WithHook(func(path string, _ bool) (err error) {
		if strings.HasPrefix(path, dir) {
			_, err = syscall.Read(pipe[0], make([]byte, 1))
		}
		return err
	})
	return dir
}
