package doctor

import (
	"errors"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kilnzk/kiln/cuda"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/gpu"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
)

// A machine holds the calls that query the host, so that tests can replace them.
type machine struct {
	driverVersion func() (string, error)
	cards         func() ([]device.Info, error)
	openCard      func(ordinal int, options gpu.Options) (backend.Device, error)
	memoryLimit   func() (memlimit.Limit, error)
	hugePageMode  func() ([]byte, error)
}

func thisMachine() machine {
	return machine{
		driverVersion: cuda.DriverVersion, cards: gpu.Devices, openCard: gpu.Open, memoryLimit: memlimit.Host,
		hugePageMode: func() ([]byte, error) { return os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled") },
	}
}

// checkCards returns the ordinals of the cards that the daemon would use.
func (e *examination) checkCards() (ordinals []int) {
	e.topic = "Driver and cards"
	if version, err := e.driverVersion(); err == nil {
		e.ok("the driver supports CUDA %s", version)
	}
	if e.config.Backend == "cpu" {
		e.note(Warning, "Set gpus.backend to cuda for sectors of full size.", "the backend is the CPU")
		return nil
	}
	cards, err := e.cards()
	if err != nil {
		e.noCards(err)
		return nil
	}
	for _, card := range cards {
		use := ", not in gpus.devices"
		if len(e.config.Devices) == 0 || slices.Contains(e.config.Devices, card.Ordinal) {
			use, ordinals = "", append(ordinals, card.Ordinal)
		}
		if slices.Contains(e.config.PoStDevices, card.Ordinal) {
			use = ", set aside for PoSt"
		}
		e.ok("card %d: %s, %s, at %s%s", card.Ordinal, card.Name, bytesize.Format(card.TotalMemory), card.PCIBusID, use)
	}
	for _, wanted := range slices.Concat(e.config.Devices, e.config.PoStDevices) {
		if !slices.Contains(ordinals, wanted) {
			e.note(Problem, "Correct gpus.devices or gpus.post_devices, whose numbers count the cards in CUDA_VISIBLE_DEVICES.", "there is no card %d", wanted)
		}
	}
	return ordinals
}

func (e *examination) noCards(err error) {
	const install = "Use a CUDA build of kiln, install NVIDIA's driver, and check that nvidia-smi lists a card; in a container, pass the card in."
	switch {
	case errors.Is(err, device.ErrFault):
		e.note(Problem, "See what nvidia-smi says. Upgrade a driver that is too old, and reboot after an upgrade.", "%v", err)
	case e.mayUseCPU():
		e.note(Warning, install, "%v; the daemon would prove on the CPU", err)
	default:
		e.note(Problem, install+" Or pass --backend cpu.", "%v", err)
	}
}

func (e *examination) mayUseCPU() bool {
	return e.config.Backend == "cpu" || e.config.Backend == "auto" && len(e.config.Devices) == 0
}

// checkLimits returns the host memory that the daemon may use, if that is known.
func (e *examination) checkLimits() (limit memlimit.Limit, known bool) {
	e.topic = "Limits"
	e.ok("%d CPU threads", runtime.GOMAXPROCS(0))
	limit, err := e.memoryLimit()
	if err != nil {
		e.note(Problem, "Make /proc and /sys/fs/cgroup readable.", "%v", err)
	} else {
		e.ok("%s of memory, limited by %s", bytesize.Format(limit.Bytes), limit.Source)
	}
	// NVIDIA's driver pins pages itself, so a low limit here is not a fault.
	var lock unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &lock) == nil {
		amount := "unlimited"
		if lock.Cur < math.MaxInt64 {
			amount = bytesize.Format(int64(lock.Cur))
		}
		e.ok("locked memory: %s", amount)
	}
	if mode, err := e.hugePageMode(); err == nil && strings.Contains(string(mode), "[never]") {
		e.note(Warning, "Write madvise to /sys/kernel/mm/transparent_hugepage/enabled.", "transparent huge pages are off, which slows the pinning of memory")
	} else if err == nil {
		e.ok("transparent huge pages: %s", strings.TrimSpace(string(mode)))
	}
	return limit, err == nil
}
