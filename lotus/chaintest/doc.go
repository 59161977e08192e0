// Package chaintest has a closed Filecoin chain judge kiln's proofs: Lotus's node and miner, the
// FVM and filecoin-ffi, with development keys and sectors of 2 KiB. `make test-chain` runs it.
package chaintest
