package vanilla

import "fmt"

// Limits on what readers accept. Each is at or above anything the network has.
const (
	// MaxBytes bounds a file or a payload. The largest real one, a wrapped
	// non-interactive C1 of 64 GiB, has about 0.7 GB.
	MaxBytes = 2 << 30
	// MaxProofs bounds a list of vanilla proofs: over 50 full WindowPoSt partitions.
	MaxProofs = 1 << 17

	maxNesting = 64 // of JSON arrays and objects

	maxArity          = 8
	maxLevels         = 31
	maxLayers         = 11
	maxSealPartitions = 126
	maxSealChallenges = 18
	maxSectorPaths    = 66
	maxSnapChallenges = 86
	maxApexLeaves     = 128
)

// ErrTooLarge is the error for an input of more than MaxBytes.
var ErrTooLarge = fmt.Errorf("is larger than the limit of %d GiB, which no real input reaches", MaxBytes>>30)
