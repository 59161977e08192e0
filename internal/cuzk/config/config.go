// Package config reads the daemon's configuration: cuzk's TOML file, with the keys
// that kiln adds.
package config

import (
	"cmp"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/params"
)

// cuzk's defaults, which a provider's machines may rely on.
const (
	DefaultFile   = "/data/zk/cuzk.toml"
	DefaultListen = "unix:///run/curio/cuzk.sock"
)

// A Config is the daemon's settings. Unless a field says otherwise, a zero number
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
	KeyCache        int64  // zero is none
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

func defaults() *Config {
	return &Config{
		Listen:           endpoint.Address{Network: "unix", Target: DefaultListen[len("unix://"):]},
		SocketMode:       0o600,
		DrainTimeout:     time.Minute,
		KeepResults:      10 * time.Minute,
		MaxQueuedJobs:    64,
		EvictionMinIdle:  5 * time.Minute,
		Backend:          string(engine.DefaultBackend),
		KeyDir:           params.DaemonDir(),
		WorkersPerDevice: 2,
		Timeline:         true,
	}
}

// Load reads a file, unless path is empty, and then applies overrides, which map
// keys such as "daemon.listen" to values as a flag would give them. Its error
// lists every bad line.
func Load(path string, overrides map[string]string) (*Config, error) {
	text, err := Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, text, overrides)
}

// Parse is Load for a file that has been read. path only names it in messages.
func Parse(path string, text []byte, overrides map[string]string) (*Config, error) {
	entries, err := parse(path, text)
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(overrides)) {
		entries = append(entries, entry{key: key, value: overrides[key]})
	}
	c := defaults()
	if err := cmp.Or(c.apply(entries), c.check()); err != nil {
		return nil, err
	}
	return c, nil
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
	case c.MaxQueuedBytes != 0 && c.MaxMessageSize > c.MaxQueuedBytes:
		return errors.New("limits.max_message_size is above limits.max_queued_bytes, so such a message could never wait")
	}
	return nil
}

// isProperSubset takes lists without repeats.
func isProperSubset(part, whole []int) bool {
	return len(part) < len(whole) && !slices.ContainsFunc(part, func(n int) bool { return !slices.Contains(whole, n) })
}
