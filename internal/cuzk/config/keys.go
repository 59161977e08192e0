package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A setter checks a value and stores it.
type setter func(value any) error

func into[T any](field *T, parse func(any) (T, error)) setter {
	return func(value any) (err error) {
		*field, err = parse(value)
		return err
	}
}

// setters returns the setter of each of d's fields that is not ignored.
func (c *Config) setters(d *document) map[*any]setter {
	return map[*any]setter{
		&d.Daemon.Listen:       into(&c.Listen, address),
		&d.Daemon.StatusListen: into(&c.StatusListen, optionalAddress),
		&d.Daemon.Fallback:     into(&c.Fallback, optionalAddress),
		&d.Daemon.SocketMode:   into(&c.SocketMode, fileMode),
		&d.Daemon.Allow:        into(&c.Allow, listOf(network)),
		&d.Daemon.DrainTimeout: into(&c.DrainTimeout, duration),
		&d.Daemon.KeepResults:  into(&c.KeepResults, positiveDuration),

		&d.TLS.Cert:     into(&c.TLS.Cert, text),
		&d.TLS.Key:      into(&c.TLS.Key, text),
		&d.TLS.ClientCA: into(&c.TLS.ClientCA, text),

		&d.Limits.MaxMessageSize: into(&c.MaxMessageSize, sizeOrAuto(1<<20)),
		&d.Limits.MaxQueuedJobs:  into(&c.MaxQueuedJobs, count(1, 10_000)),
		&d.Limits.MaxQueuedBytes: into(&c.MaxQueuedBytes, sizeOrAuto(1<<20)),

		&d.Memory.TotalBudget:     into(&c.TotalBudget, sizeOrAuto(minBudget)),
		&d.Memory.KeyCache:        into(&c.KeyCache, sizeOrAuto(1<<20)),
		&d.Memory.SafetyMargin:    into(&c.SafetyMargin, margin),
		&d.Memory.EvictionMinIdle: into(&c.EvictionMinIdle, duration),

		&d.GPUs.Backend:             into(&c.Backend, oneOf("auto", "cuda", "cpu")),
		&d.GPUs.Devices:             into(&c.Devices, listOf(count(0, 1023))),
		&d.GPUs.PoStDevices:         into(&c.PoStDevices, listOf(count(0, 1023))),
		&d.GPUs.GPUWorkersPerDevice: into(&c.WorkersPerDevice, count(1, 64)),
		&d.GPUs.VRAMLimit:           into(&c.VRAMLimit, sizeOrAuto(minBudget)),
		&d.GPUs.KernelSet:           into(&c.KernelSet, oneOf("auto", "consumer")),

		&d.Synthesis.Threads:             into(&c.SynthesisThreads, count(0, 4096)),
		&d.Pipeline.MaxParallelSynthesis: into(&c.SynthesisWorkers, count(0, 4096)),
		&d.Pipeline.MaxGPUQueueDepth:     into(&c.QueueDepth, count(0, 4096)),

		&d.SRS.ParamCache:           into(&c.KeyDir, folder),
		&d.SRS.Preload:              into(&c.Preload, listOf(circuit)),
		&d.SRS.AllowUnpublishedKeys: into(&c.AllowUnpublished, boolean),
		&d.SRS.PlainKeys:            into(&c.PlainKeys, boolean),

		&d.Logging.Level:    into(&c.LogLevel, logLevel),
		&d.Logging.Format:   into(&c.LogJSON, isJSON),
		&d.Logging.Timeline: into(&c.Timeline, boolean),
	}
}

// apply stores the entries' values in order, and returns an error for each bad one.
func (c *Config) apply(entries []entry) error {
	var d document
	fields, setters := d.fields(), c.setters(&d)
	known := slices.Sorted(maps.Keys(fields))
	var problems []error
	for _, e := range entries {
		var err error
		switch f, ok := fields[e.key]; {
		case f.ignored != "" && e.value != nil:
			c.Warnings = append(c.Warnings, fmt.Sprintf("%v has no meaning in kiln and is ignored: %s", e, f.ignored))
		case e.value == unknownSection{}:
			err = fmt.Errorf("unknown section; the sections are %s", strings.Join(sections(known), ", "))
		case e.value == nil || !ok:
			err = unknownKey(e.key, known)
		default:
			err = setters[f.value](e.value)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%v: %w", e, err))
		}
	}
	return errors.Join(problems...)
}

func unknownKey(key string, known []string) error {
	if section, name, ok := strings.Cut(nearest(key, known), "."); ok {
		return fmt.Errorf("unknown key; did you mean %s under [%s]?", name, section)
	}
	return errors.New("unknown key")
}

// sections returns the sections of the sorted keys.
func sections(keys []string) []string {
	var names []string
	for _, key := range keys {
		name, _, _ := strings.Cut(key, ".")
		names = append(names, name)
	}
	return slices.Compact(names)
}

// nearest returns the known key that a mistyped or misplaced one most likely
// means, or "".
func nearest(key string, known []string) string {
	name := func(key string) string { return key[strings.LastIndexByte(key, '.')+1:] }
	typed := strings.ToLower(name(key))
	best, least := "", min(3, len(typed)/2)
	for _, candidate := range known {
		if d := editDistance(typed, name(candidate)); d < least {
			best, least = candidate, d
		}
	}
	return best
}

// editDistance is the Levenshtein distance. go-toml suggests no keys, and fifteen
// lines do not justify a dependency.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
