// Package adapter lets kiln's other modules give the engine jobs with mathematics of their own.
// The engine's public API cannot, as it would have to name the types of package scheme.
package adapter

import "github.com/kilnzk/kiln/internal/backend/scheme"

// A Job stands for the Key.Open and the Partitions of an engine.Job. One without partitions
// preloads its key.
type Job struct {
	scheme.Job
	// Owner is comparable, and not nil. While the engine holds a key, it refuses the jobs of other
	// owners that give the key's name.
	Owner any
}

// Submit is set by package engine, whose types this package cannot import. It is a
//
//	func(*engine.Engine, context.Context, engine.Job, adapter.Job) ([][]byte, engine.Timings, error)
//
// that proves the job, and returns what scheme.Result.Finish made of each partition.
var Submit any
