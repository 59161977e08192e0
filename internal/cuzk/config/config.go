// Package config defines kiln's settings, once for the daemon's file, the flags and the manual.
// The file is cuzk's TOML, with the keys that kiln adds.
//
// A new setting is a field of Config and a row of Settings, with a line in Prover if it is the
// engine's. `go test -update` then rewrites the table in docs/daemon.md.
package config

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// cuzk's defaults, which a provider's machines may rely on.
const (
	DefaultFile   = "/data/zk/cuzk.toml"
	DefaultListen = "unix:///run/curio/cuzk.sock"
)

// A Config holds the settings. Unless a field says otherwise, a zero number
// leaves the choice to kiln.
type Config struct {
	Listen       endpoint.Address
	StatusListen endpoint.Address // zero turns HTTP off
	Fallback     endpoint.Address // the daemon that proves while this one cannot; zero is none
	SocketMode   fs.FileMode
	Allow        []netip.Prefix
	TLS          TLS
	DrainTimeout time.Duration // zero cancels at once
	KeepResults  time.Duration

	MaxMessageSize int64
	MaxQueuedJobs  int
	MaxQueuedBytes int64

	TotalBudget     int64
	KeyCache        int64  // or engine.NoKeyCache
	SafetyMargin    *int64 // nil leaves the choice to kiln
	EvictionMinIdle time.Duration

	Backend          string // "auto", "cuda" or "cpu"
	Devices          []int
	PoStDevices      []int // set aside for PoSt
	WorkersPerDevice int
	VRAMLimit        int64
	KernelSet        string

	SynthesisThreads int
	SynthesisWorkers int
	QueueDepth       int

	KeyDir           string
	Preload          []fil.Circuit
	AllowUnpublished bool
	PlainKeys        bool

	LogLevel slog.Level
	LogJSON  bool
	Timeline bool

	// Warnings holds one line for each setting that kiln cannot follow.
	Warnings []string
}

// TLS names the PEM files for mutual TLS: all three, or none.
type TLS struct{ Cert, Key, ClientCA string }

// Enabled reports whether the files are named.
func (t TLS) Enabled() bool { return t != TLS{} }

// Settings returns the settings, each bound to its field of c, in the manual's order.
func (c *Config) Settings() []Setting {
	return []Setting{
		{Key: "daemon.listen", Flag: "listen", Short: "l", Default: DefaultListen, field: bind(&c.Listen, address),
			Meaning: "gRPC address: `unix:///path` or `host:port`"},
		{Key: "daemon.status_listen", Flag: "status-listen", Default: "off", field: bind(&c.StatusListen, orZero(address, "off", "")),
			Meaning: "HTTP address of the [status page, metrics and probes](#monitoring)"},
		{Key: "daemon.fallback", Default: "none", field: bind(&c.Fallback, orZero(address, "none", "")),
			Meaning: "gRPC address of a kiln daemon that [proves while this one cannot](#a-fallback)"},
		{Key: "daemon.socket_mode", Default: "0600", field: bind(&c.SocketMode, fileMode),
			Meaning: "permissions of a unix socket"},
		{Key: "daemon.allow", Default: "everyone", field: bind(&c.Allow, orZero(listOf(network), "everyone")),
			Meaning: "IP addresses and CIDR ranges that may connect over TCP"},
		{Key: "daemon.drain_timeout", Default: "1m", field: bind(&c.DrainTimeout, duration),
			Meaning: "time that unfinished jobs get after SIGTERM"},
		{Key: "daemon.keep_results", Default: "10m", field: bind(&c.KeepResults, positiveDuration),
			Meaning: "time for which `AwaitProof` finds a result; at most 10,000 are kept"},

		{Key: "tls.cert", field: bind(&c.TLS.Cert, file), Meaning: "PEM certificate for mutual TLS on the gRPC port, which takes all three files"},
		{Key: "tls.key", field: bind(&c.TLS.Key, file), Meaning: "its PEM key"},
		{Key: "tls.client_ca", field: bind(&c.TLS.ClientCA, file), Meaning: "PEM authorities that sign the clients' certificates"},

		{Key: "limits.max_queued_jobs", Default: "64", field: bind(&c.MaxQueuedJobs, count(1, 10_000)),
			Meaning: "unfinished jobs in each [queue](#queues); further calls wait"},
		{Key: "limits.max_queued_bytes", Default: "auto", field: bind(&c.MaxQueuedBytes, size),
			Meaning: "bytes of the requests in each queue, and 1/16 of it for WinningPoSt; auto is up to 1 GiB, by the budget"},
		{Key: "limits.max_message_size", Default: "auto", field: bind(&c.MaxMessageSize, size),
			Meaning: "size of one request; auto is 704 MiB, or what the sealing queue holds if that is less"},

		{Key: "memory.total_budget", Flag: "memory-budget", Scope: Engine, Default: "auto", field: bind(&c.TotalBudget, size),
			Meaning: "host memory; auto is the lower of RAM and the cgroup limit, less the margin"},
		{Key: "memory.key_cache", Flag: "key-cache", Scope: Engine, Default: "auto", field: bind(&c.KeyCache, cacheSize),
			Meaning: "pinned RAM that [caches](#the-key-cache) the points that cards stream from key files: a size out of the budget, or none; auto takes spare memory, up to 1/8 of the RAM"},
		{Key: "memory.safety_margin", Default: "auto", field: bind(&c.SafetyMargin, orZero(margin, "auto")),
			Meaning: "what an automatic budget leaves to others; auto is 5 GiB, or 1/8 of the limit if that is less"},
		{Key: "memory.eviction_min_idle", Default: "5m", field: bind(&c.EvictionMinIdle, duration),
			Meaning: "time that a key stays unused before it gives way merely to keep more of another on a card"},

		{Key: "gpus.backend", Flag: "backend", Scope: Devices, Default: string(engine.DefaultBackend), field: bind(&c.Backend, oneOf("auto", "cuda", "cpu")),
			Meaning: "auto takes the CPU if there is no card. A broken card is always an error", shown: "`cuda` in a CUDA build, else `auto`"},
		{Key: "gpus.devices", Flag: "devices", Scope: Devices, Default: "all", field: bind(&c.Devices, orZero(listOf(ordinal), "all")),
			Meaning: "CUDA ordinals of the cards to use, such as 0,2. They [can differ from nvidia-smi's](install.md#what-a-host-needs)"},
		{Key: "gpus.post_devices", Default: "none", field: bind(&c.PoStDevices, orZero(listOf(ordinal), "none")),
			Meaning: "cards set aside for PoSt, which may use the others too. They take seal work only when every other card is out of service"},
		{Key: "gpus.gpu_workers_per_device", Flag: "workers-per-device", Scope: Engine, Default: "2", field: bind(&c.WorkersPerDevice, workers),
			Meaning: "partitions that a card holds at once"},
		{Key: "gpus.vram_limit", Flag: "vram-limit", Scope: Devices, Default: "auto", field: bind(&c.VRAMLimit, size),
			Meaning: "most memory to use on each card, such as 16GiB; auto is what is free"},
		{Key: "gpus.kernel_set", Flag: "kernel-set", Scope: Devices, Default: "auto", field: bind(&c.KernelSet, oneOf(device.KernelSets...)),
			Meaning: "[which kernels the cards use](kernels.md#tuning)"},

		{Key: "synthesis.threads", Default: "auto", field: bind(&c.SynthesisThreads, countOrAuto),
			Meaning: "threads for one witness; auto is 7/8 of the CPUs"},
		{Key: "pipeline.max_parallel_synthesis", Flag: "synthesis-workers", Scope: Engine, Default: "auto", field: bind(&c.SynthesisWorkers, countOrAuto),
			Meaning: "witnesses computed at once; auto is one more than the cards"},
		{Key: "pipeline.max_gpu_queue_depth", Default: "auto", field: bind(&c.QueueDepth, countOrAuto),
			Meaning: "witnesses that are being computed or wait for a card; auto is `max_parallel_synthesis`"},

		{Key: "srs.param_cache", Flag: "params", field: bind(&c.KeyDir, folder),
			Meaning: "folder of keys, under their published names", shown: "`$FIL_PROOFS_PARAMETER_CACHE`, else [usually](keys.md#the-key-folder) `/data/zk/params`"},
		{Key: "srs.preload", Flag: "preload", Default: "none", field: bind(&c.Preload, orZero(listOf(circuit), "none")),
			Meaning: "circuits to load and try at start, such as winning-32g,porep-32g; the others load on first use. With none, the folder's [PoSt keys are prepared](#starting-and-stopping)"},
		{Key: "srs.allow_unpublished_keys", Flag: "allow-unpublished-keys", Default: "false", field: bind(&c.AllowUnpublished, boolean),
			Meaning: "take keys that are not in Filecoin's manifest, whose proofs the network rejects"},
		{Key: "srs.plain_keys", Flag: "plain-keys", Scope: Engine, Default: "false", field: bind(&c.PlainKeys, boolean),
			Meaning: "ignore [derived keys](keys.md#derived-keys), and prove with keys as `.params` files hold them"},

		{Key: "logging.level", Flag: "log-level", Scope: Engine, Default: "info", field: bind(&c.LogLevel, logLevel),
			Meaning: "the lowest level that is logged. A plain level in `RUST_LOG` overrides that of the daemon's file"},
		{Key: "logging.format", Default: "text", field: bind(&c.LogJSON, orZero(isJSON, "")),
			Meaning: "format of [the log](#the-log), on standard error"},
		{Key: "logging.timeline", Default: "true", field: bind(&c.Timeline, boolean),
			Meaning: "also write `TIMELINE` lines there, for `kiln bench timeline`"},
	}
}

// ignored holds the keys of cuzk's that kiln has no use for, and says why.
var ignored = map[string]string{
	"memory.pinned_budget":           "memory.total_budget covers all host memory",
	"memory.working_memory_budget":   "memory.total_budget covers all host memory",
	"gpus.gpu_threads":               "every MSM runs on the card",
	"synthesis.partition_workers":    "pipeline.max_parallel_synthesis sets the number of synthesis workers",
	"pipeline.synthesis_concurrency": "pipeline.max_parallel_synthesis sets the number of synthesis workers",
	"pipeline.enabled":               "the pipeline is always on, for every sector size",
	"pipeline.synthesis_lookahead":   "pipeline.max_gpu_queue_depth sets how far synthesis runs ahead",
	"pipeline.slot_size":             "the unit of work is always one partition",
	"scheduler.max_batch_size":       "partitions of different jobs overlap without being batched",
	"scheduler.max_batch_wait_ms":    "partitions of different jobs overlap without being batched",
	"scheduler.sort_by_type":         "jobs run by urgency and then by age",
}

// Prover returns the prover's configuration. Its engine has the whole memory budget, which a
// daemon lowers to MemoryPlan.Engine.
func (c *Config) Prover(log *slog.Logger) filecoin.Config {
	return filecoin.Config{KeyDir: c.KeyDir, AllowUnpublishedKeys: c.AllowUnpublished, Engine: engine.Config{
		Logger:           log,
		Backend:          engine.Backend(c.Backend),
		Devices:          c.Devices,
		UrgentDevices:    c.PoStDevices,
		VRAMLimit:        c.VRAMLimit,
		Kernels:          c.KernelSet,
		MemoryBudget:     c.TotalBudget,
		KeyCache:         c.KeyCache,
		PlainKeys:        c.PlainKeys,
		WorkersPerDevice: c.WorkersPerDevice,
		SynthesisWorkers: c.SynthesisWorkers,
		SynthesisThreads: c.SynthesisThreads,
		QueueDepth:       c.QueueDepth,
		KeyIdleTime:      max(c.EvictionMinIdle, time.Nanosecond), // zero would mean the default
	}}
}

// check refuses settings that contradict each other.
func (c *Config) check() error {
	switch {
	case c.TLS.Enabled() && (c.TLS.Cert == "" || c.TLS.Key == "" || c.TLS.ClientCA == ""):
		return errors.New("mutual TLS needs all of tls.cert, tls.key and tls.client_ca")
	case c.TLS.Enabled() && c.Listen.IsUnix():
		return errors.New("[tls] is for TCP, and daemon.listen is a unix socket: remove one of them")
	case len(c.Devices) > 0 && !isProperSubset(c.PoStDevices, c.Devices):
		return errors.New("gpus.post_devices must be among gpus.devices, and leave a card for sealing")
	case c.TotalBudget != 0 && c.TotalBudget < minBudget:
		return fmt.Errorf("memory.total_budget is below the daemon's minimum of %s", bytesize.Format(minBudget))
	case c.MaxQueuedBytes != 0 && c.MaxMessageSize > c.MaxQueuedBytes:
		return errors.New("limits.max_message_size is above limits.max_queued_bytes, so such a message could never wait")
	}
	return nil
}

// isProperSubset takes lists without repeats.
func isProperSubset(part, whole []int) bool {
	return len(part) < len(whole) && !slices.ContainsFunc(part, func(n int) bool { return !slices.Contains(whole, n) })
}
