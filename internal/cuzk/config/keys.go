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

// setters returns the keys that have a meaning.
func (c *Config) setters() map[string]setter {
	return map[string]setter{
		"daemon.listen":        into(&c.Listen, address),
		"daemon.status_listen": into(&c.StatusListen, optionalAddress),
		"daemon.socket_mode":   into(&c.SocketMode, fileMode),
		"daemon.allow":         into(&c.Allow, listOf(network)),
		"daemon.drain_timeout": into(&c.DrainTimeout, duration),
		"daemon.keep_results":  into(&c.KeepResults, positiveDuration),

		"tls.cert":      into(&c.TLS.Cert, text),
		"tls.key":       into(&c.TLS.Key, text),
		"tls.client_ca": into(&c.TLS.ClientCA, text),

		"limits.max_message_size": into(&c.MaxMessageSize, sizeOrAuto(1<<20)),
		"limits.max_queued_jobs":  into(&c.MaxQueuedJobs, count(1, 10_000)),
		"limits.max_queued_bytes": into(&c.MaxQueuedBytes, sizeOrAuto(1<<20)),

		"memory.total_budget":      into(&c.TotalBudget, sizeOrAuto(minBudget)),
		"memory.safety_margin":     into(&c.SafetyMargin, margin),
		"memory.eviction_min_idle": into(&c.EvictionMinIdle, duration),

		"gpus.backend":                into(&c.Backend, oneOf("auto", "cuda", "cpu")),
		"gpus.devices":                into(&c.Devices, listOf(count(0, 1023))),
		"gpus.post_devices":           into(&c.PoStDevices, listOf(count(0, 1023))),
		"gpus.gpu_workers_per_device": into(&c.WorkersPerDevice, count(1, 64)),
		"gpus.vram_limit":             into(&c.VRAMLimit, sizeOrAuto(minBudget)),

		"synthesis.threads":               into(&c.SynthesisThreads, count(0, 4096)),
		"pipeline.max_parallel_synthesis": into(&c.SynthesisWorkers, count(0, 4096)),
		"pipeline.max_gpu_queue_depth":    into(&c.QueueDepth, count(0, 4096)),

		"srs.param_cache":            into(&c.KeyDir, folder),
		"srs.preload":                into(&c.Preload, listOf(circuit)),
		"srs.allow_unpublished_keys": into(&c.AllowUnpublished, boolean),
		"srs.plain_keys":             into(&c.PlainKeys, boolean),

		"logging.level":    into(&c.LogLevel, logLevel),
		"logging.format":   into(&c.LogJSON, isJSON),
		"logging.timeline": into(&c.Timeline, boolean),
	}
}

// meaningless returns cuzk's keys that kiln has no use for, and why.
func meaningless() map[string]string {
	const (
		oneBudget  = "memory.total_budget covers all host memory"
		noBatching = "partitions of different jobs overlap without being batched"
		workers    = "pipeline.max_parallel_synthesis sets the number of synthesis workers"
	)
	return map[string]string{
		"memory.pinned_budget":           oneBudget,
		"memory.working_memory_budget":   oneBudget,
		"gpus.gpu_threads":               "every MSM runs on the card",
		"scheduler.max_batch_size":       noBatching,
		"scheduler.max_batch_wait_ms":    noBatching,
		"scheduler.sort_by_type":         "jobs run by urgency and then by age",
		"synthesis.partition_workers":    workers,
		"pipeline.synthesis_concurrency": workers,
		"pipeline.enabled":               "the pipeline is always on, for every sector size",
		"pipeline.synthesis_lookahead":   "pipeline.max_gpu_queue_depth sets how far synthesis runs ahead",
		"pipeline.slot_size":             "the unit of work is always one partition",
	}
}

func (c *Config) apply(e entry) error {
	setters, ignored := c.setters(), meaningless()
	if set, ok := setters[e.key]; ok {
		return set(e.value)
	}
	if why, ok := ignored[e.key]; ok {
		c.Warnings = append(c.Warnings, fmt.Sprintf("%v has no meaning in kiln and is ignored: %s", e, why))
		return nil
	}
	known := append(slices.Sorted(maps.Keys(setters)), slices.Sorted(maps.Keys(ignored))...)
	if _, isTable := e.value.(map[string]any); isTable {
		return checkSection(e.key, known)
	}
	if near := nearest(e.key, known); near != "" {
		section, name, _ := strings.Cut(near, ".")
		return fmt.Errorf("unknown key; did you mean %s under [%s]?", name, section)
	}
	return errors.New("unknown key")
}

// checkSection accepts the name of a section that has no keys in the file.
func checkSection(name string, keys []string) error {
	var sections []string
	for _, key := range keys {
		section, _, _ := strings.Cut(key, ".")
		sections = append(sections, section)
	}
	if slices.Contains(sections, name) {
		return nil
	}
	slices.Sort(sections)
	return fmt.Errorf("unknown section; the sections are %s", strings.Join(slices.Compact(sections), ", "))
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

// editDistance is Levenshtein's.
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
