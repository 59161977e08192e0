//go:build peer

package main

/*
#cgo LDFLAGS: -lpeer
#include <stdlib.h>
#include "peer.h"
*/
import "C"

import (
	"errors"
	"runtime"
	"slices"
	"time"
	"unsafe"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
)

// sppark is a timing.Peer. It shares the card's primary context with kiln, and so
// reads buffers that kiln allocated.
type sppark struct{}

func (sppark) MSM(points, scalars device.Ptr, logSize int) (sum bls12381.G1Jac, elapsed time.Duration, err error) {
	var seconds C.double
	err = errorOf(C.peer_msm(unsafe.Pointer(&sum), &seconds, C.uint64_t(points), C.uint64_t(scalars), C.int(logSize)))
	return sum, duration(seconds), err
}

func (sppark) NTT(values device.Ptr, logSize int) (time.Duration, error) {
	var seconds C.double
	err := errorOf(C.peer_ntt(&seconds, C.uint64_t(values), C.int(logSize)))
	return duration(seconds), err
}

// trimPeer makes the device memory that the peer has cached available to kiln.
func trimPeer() error { return errorOf(C.peer_trim()) }

// A peerKey is a proving key in supraseal-c2's hands, until the process ends.
type peerKey struct{ handle unsafe.Pointer }

// loadPeerKey trusts the file's contents, as supraseal-c2 does.
func loadPeerKey(path string) (peerKey, error) {
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	var handle unsafe.Pointer
	err := errorOf(C.peer_load_key(&handle, name))
	return peerKey{handle}, err
}

// prove makes a proof for each blinding, in one call, and returns the call's time.
func (k peerKey) prove(sys *r1cs.System, w *denseWitness, blindings []snark.Blinding) ([]snark.Proof, time.Duration, error) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	bitmap := func(bits r1cs.Bitmap) *C.uint64_t {
		pinner.Pin(&bits[0])
		return (*C.uint64_t)(&bits[0])
	}
	partition := C.peer_partition{
		a: first(w.a), b: first(w.b), c: first(w.c), rows: C.size_t(sys.Rows),
		inputs: first(w.inputs), input_count: C.size_t(sys.Inputs),
		aux: first(w.aux), aux_count: C.size_t(sys.Aux),
		aux_in_a: bitmap(sys.InA), aux_in_a_count: C.size_t(sys.InA.Count()),
		aux_in_b: bitmap(sys.InB), aux_in_b_count: C.size_t(sys.InB.Count()),
		inputs_in_b: bitmap(sys.InputInB), inputs_in_b_count: C.size_t(sys.InputInB.Count()),
	}
	var r, s []fr.Element
	for _, blinding := range blindings {
		r, s = append(r, blinding.R), append(s, blinding.S)
	}
	points := make([]struct {
		a bls12381.G1Affine
		b bls12381.G2Affine
		c bls12381.G1Affine
	}, len(blindings))

	start := time.Now()
	err := errorOf(C.peer_prove(first(points), k.handle, partition, first(r), first(s), C.size_t(len(points))))
	elapsed := time.Since(start)
	if err != nil {
		return nil, 0, err
	}
	proofs := make([]snark.Proof, len(points))
	for i, p := range points {
		a, b, c := p.a.Bytes(), p.b.Bytes(), p.c.Bytes()
		proofs[i] = snark.Proof(slices.Concat(a[:], b[:], c[:]))
	}
	return proofs, elapsed, nil
}

func first[T any](values []T) unsafe.Pointer { return unsafe.Pointer(&values[0]) }

func duration(seconds C.double) time.Duration { return time.Duration(seconds * 1e9) }

func errorOf(message *C.char) error {
	if message == nil {
		return nil
	}
	defer C.free(unsafe.Pointer(message))
	return errors.New("the peer failed: " + C.GoString(message))
}
