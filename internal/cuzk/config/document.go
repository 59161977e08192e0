package config

import "reflect"

// A document is the file's sections and keys, as go-toml decodes them. The tag
// "ignored" marks a key of cuzk's that kiln has no use for, and says why.
//
// Values are untyped, and values.go parses them. Typed fields would take one spelling
// only (3 but not "3"), stop at the first bad value, and not serve the flags.
type document struct {
	Daemon struct {
		Listen       any `toml:"listen"`
		StatusListen any `toml:"status_listen"`
		Fallback     any `toml:"fallback"`
		SocketMode   any `toml:"socket_mode"`
		Allow        any `toml:"allow"`
		DrainTimeout any `toml:"drain_timeout"`
		KeepResults  any `toml:"keep_results"`
	} `toml:"daemon"`
	TLS struct {
		Cert     any `toml:"cert"`
		Key      any `toml:"key"`
		ClientCA any `toml:"client_ca"`
	} `toml:"tls"`
	Limits struct {
		MaxMessageSize any `toml:"max_message_size"`
		MaxQueuedJobs  any `toml:"max_queued_jobs"`
		MaxQueuedBytes any `toml:"max_queued_bytes"`
	} `toml:"limits"`
	Memory struct {
		TotalBudget         any `toml:"total_budget"`
		KeyCache            any `toml:"key_cache"`
		SafetyMargin        any `toml:"safety_margin"`
		EvictionMinIdle     any `toml:"eviction_min_idle"`
		PinnedBudget        any `toml:"pinned_budget" ignored:"memory.total_budget covers all host memory"`
		WorkingMemoryBudget any `toml:"working_memory_budget" ignored:"memory.total_budget covers all host memory"`
	} `toml:"memory"`
	GPUs struct {
		Backend             any `toml:"backend"`
		Devices             any `toml:"devices"`
		PoStDevices         any `toml:"post_devices"`
		GPUWorkersPerDevice any `toml:"gpu_workers_per_device"`
		VRAMLimit           any `toml:"vram_limit"`
		KernelSet           any `toml:"kernel_set"`
		GPUThreads          any `toml:"gpu_threads" ignored:"every MSM runs on the card"`
	} `toml:"gpus"`
	Synthesis struct {
		Threads          any `toml:"threads"`
		PartitionWorkers any `toml:"partition_workers" ignored:"pipeline.max_parallel_synthesis sets the number of synthesis workers"`
	} `toml:"synthesis"`
	Pipeline struct {
		MaxParallelSynthesis any `toml:"max_parallel_synthesis"`
		MaxGPUQueueDepth     any `toml:"max_gpu_queue_depth"`
		SynthesisConcurrency any `toml:"synthesis_concurrency" ignored:"pipeline.max_parallel_synthesis sets the number of synthesis workers"`
		Enabled              any `toml:"enabled" ignored:"the pipeline is always on, for every sector size"`
		SynthesisLookahead   any `toml:"synthesis_lookahead" ignored:"pipeline.max_gpu_queue_depth sets how far synthesis runs ahead"`
		SlotSize             any `toml:"slot_size" ignored:"the unit of work is always one partition"`
	} `toml:"pipeline"`
	SRS struct {
		ParamCache           any `toml:"param_cache"`
		Preload              any `toml:"preload"`
		AllowUnpublishedKeys any `toml:"allow_unpublished_keys"`
		PlainKeys            any `toml:"plain_keys"`
	} `toml:"srs"`
	Logging struct {
		Level    any `toml:"level"`
		Format   any `toml:"format"`
		Timeline any `toml:"timeline"`
	} `toml:"logging"`
	Scheduler struct {
		MaxBatchSize   any `toml:"max_batch_size" ignored:"partitions of different jobs overlap without being batched"`
		MaxBatchWaitMS any `toml:"max_batch_wait_ms" ignored:"partitions of different jobs overlap without being batched"`
		SortByType     any `toml:"sort_by_type" ignored:"jobs run by urgency and then by age"`
	} `toml:"scheduler"`
}

// A field is one key of a document.
type field struct {
	value   *any // holds nil if the key is absent
	ignored string
}

// fields returns the document's fields by their keys, such as "daemon.listen".
func (d *document) fields() map[string]field {
	fields := map[string]field{}
	for section, keys := range reflect.ValueOf(d).Elem().Fields() {
		for key, value := range keys.Fields() {
			fields[section.Tag.Get("toml")+"."+key.Tag.Get("toml")] = field{value.Addr().Interface().(*any), key.Tag.Get("ignored")}
		}
	}
	return fields
}
