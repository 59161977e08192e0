package engine

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"time"

	"github.com/kilnzk/kiln/internal/backend/devices"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
)

// A Backend is the kind of device that proves.
type Backend string

// The backends.
const (
	// Auto is CUDA if this build has it and the machine has a card, and otherwise
	// the CPU. A card that is present but broken is an error, never a reason to
	// use the CPU.
	Auto Backend = "auto"
	CUDA Backend = "cuda"
	CPU  Backend = "cpu"

	// DefaultBackend is CUDA in a build that has it, so that a lost driver is an error.
	// In other builds it is Auto.
	DefaultBackend Backend = devices.DefaultBackend
)

// NoKeyCache is the Config.KeyCache with which all streamed points are read through the system's page cache.
const NoKeyCache = -1

// Config configures an engine. The zero value works, and a zero field takes its
// default.
//
// PriorityCritical, PriorityHigh and the rest are three classes of priority.
// Workers and the queue are counted for each class.
type Config struct {
	// Logger is told the backend chosen, key loads and faults. Nil discards them.
	//
	// The engine never waits for Logger or OnEvent. Each is called from a goroutine of
	// its own, in order, and may be called after Prove has returned; see Engine.Flush.
	// If 4,096 records or 65,536 events are waiting, further ones are dropped, and
	// counted in Status.
	Logger *slog.Logger
	// OnEvent, if set, is told each step of every job, key and device. It may call no
	// method of the engine but Status. A job's events arrive in causal order; only
	// those of abandoned work can follow its JobEnd.
	OnEvent func(Event)
	// Backend defaults to DefaultBackend.
	Backend Backend
	// Devices lists the CUDA ordinals to use, and so rules out the CPU. The
	// default is every card. One that is absent is shown as out of service.
	Devices []int
	// UrgentDevices lists the ordinals that are set aside for PriorityHigh and
	// PriorityCritical. At least one other device must be in use. If all of those
	// go out of service, these take every job.
	UrgentDevices []int
	// SkipDevices has the PCI bus ids of cards that are not to be opened, such as those that failed
	// in an earlier process. They are shown as out of service, for the reason given.
	SkipDevices map[string]error
	// VRAMLimit caps the bytes used on each card. The default is what is free.
	VRAMLimit int64
	// Kernels chooses the cards' kernels. With "auto", the default, each card times the candidates at
	// start and takes the fastest. "consumer" does so among those that a consumer card can run. "tensor"
	// takes all the tensor-core kernels that the card can run, and "words" takes none: it computes on
	// 32-bit words alone. Proofs do not depend on it.
	Kernels string
	// MemoryBudget caps the host memory, in bytes, of witnesses and of the key
	// points that are not on a card. The default is the lowest of RAM and the
	// cgroup limit, less an eighth or 5 GiB, whichever is smaller.
	MemoryBudget int64
	// KeyCache is the pinned RAM that caches the points which cards stream from key
	// files, and so saves copying them. All cards and keys share it. A size in bytes
	// is set aside from MemoryBudget, and NoKeyCache turns the cache off.
	//
	// By default it takes only spare memory: at most an eighth of the RAM or of the
	// cgroup limit, and never the last 16 GiB of MemoryBudget or of what the system
	// has available. It shrinks as those fill, so jobs and keys have the whole budget.
	KeyCache int64
	// PlainKeys turns derived keys off. Otherwise cards prove, faster and to the same
	// bytes, with the .derived file beside a key's .params file if there is one, and
	// with the derived form of a development key that is made in memory.
	PlainKeys bool

	// WorkersPerDevice is the number of partitions that a device holds at once.
	// One computes while the others upload or collect. The default is 2.
	WorkersPerDevice int
	// SynthesisWorkers is the number of witnesses computed at once. The default
	// is one more than the number of devices. For gnark's solver it rises to half of
	// SynthesisThreads, up to eight for each device.
	SynthesisWorkers int
	// SynthesisThreads is the number of threads that one witness may use. The
	// default is seven eighths of GOMAXPROCS, rounded up. gnark's solvers take fewer
	// when more than two run at once.
	SynthesisThreads int
	// QueueDepth bounds the witnesses that are being computed or wait for a device. The default is
	// SynthesisWorkers. Partitions that are grouped on a card, to share one pass over their key's points,
	// do not count against it while they wait.
	QueueDepth int
	// MaxJobs bounds the unfinished jobs of each priority; further ones fail with
	// ErrOverloaded. The default is 1024.
	MaxJobs int

	// KeyIdleTime is how long a key must be unused before it is evicted only to let a card hold more of
	// another key's points. A key that was preloaded, or whose last job was urgent, is never evicted for
	// that. The default is five minutes.
	KeyIdleTime time.Duration
	// Watchdog is how long one call into a card's driver may take before the card is taken out
	// of service. Waiting for a disk does not count. The default is one minute.
	Watchdog time.Duration
}

func (c *Config) validate() error {
	return errors.Join(
		notNegative("VRAMLimit", c.VRAMLimit),
		notNegative("MemoryBudget", c.MemoryBudget),
		c.validateKeyCache(),
		notNegative("WorkersPerDevice", c.WorkersPerDevice),
		notNegative("SynthesisWorkers", c.SynthesisWorkers),
		notNegative("SynthesisThreads", c.SynthesisThreads),
		notNegative("QueueDepth", c.QueueDepth),
		notNegative("MaxJobs", c.MaxJobs),
		notNegative("KeyIdleTime", c.KeyIdleTime),
		notNegative("Watchdog", c.Watchdog),
	)
}

func (c *Config) validateKeyCache() error {
	if c.KeyCache < NoKeyCache {
		return fmt.Errorf("KeyCache is %d; it must be positive, NoKeyCache, or zero for the default", c.KeyCache)
	}
	return nil
}

// fixedKeyCache returns the bytes that KeyCache sets aside from the budget.
func (c *Config) fixedKeyCache() int64 { return max(0, c.KeyCache) }

func notNegative[T ~int | ~int64](field string, value T) error {
	if value < 0 {
		return fmt.Errorf("%s is %v; it must be positive, or zero for the default", field, value)
	}
	return nil
}

// setDefaults fills in all but the counts that follow from the devices.
func (c *Config) setDefaults() error {
	// The spare threads keep the cards fed while a dense witness is computed.
	threads := runtime.GOMAXPROCS(0)
	c.SynthesisThreads = cmp.Or(c.SynthesisThreads, threads-threads/8)
	c.WorkersPerDevice = cmp.Or(c.WorkersPerDevice, defaultWorkersPerDevice)
	c.MaxJobs = cmp.Or(c.MaxJobs, 1024)
	c.KeyIdleTime = cmp.Or(c.KeyIdleTime, 5*time.Minute)
	c.Watchdog = cmp.Or(c.Watchdog, time.Minute)
	if c.MemoryBudget == 0 {
		limit, err := memlimit.Host()
		if err != nil {
			return fmt.Errorf("%w; set the memory budget explicitly", err)
		}
		c.MemoryBudget = limit.Budget()
	}
	if c.KeyCache >= c.MemoryBudget {
		return fmt.Errorf("the key cache of %s is part of the memory budget of %s, and leaves nothing for witnesses; make it smaller",
			bytesize.Format(c.KeyCache), bytesize.Format(c.MemoryBudget))
	}
	return nil
}
