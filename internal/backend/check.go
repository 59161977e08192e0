package backend

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/consensys/gnark-crypto/ecc"
	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	blsfp "github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	"github.com/consensys/gnark-crypto/ecc/bn254"
	bn254fp "github.com/consensys/gnark-crypto/ecc/bn254/fp"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// Check refuses, with a snark.ErrBadKey, a key that no device can take, or whose sizes disagree. It also
// checks every point in the encoding Native, on all cores. Sums of points off the curve depend on the
// order of the additions, so a sound card would be blamed for them.
func Check(ctx context.Context, spec *frontend.KeySpec) error {
	if err := checkForm(spec); err != nil {
		return fmt.Errorf("%w: the proving key: %w", snark.ErrBadKey, err)
	}
	if err := checkSizes(spec); err != nil {
		return fmt.Errorf("%w: the proving key: %w; use the key that was made for this circuit", snark.ErrBadKey, err)
	}
	if err := checkMatrices(ctx, spec); err != nil {
		return err
	}
	for query := 0; spec.Encoding == frontend.Native && query < len(spec.Memory); query++ {
		if err := checkPoints(ctx, GroupOf(spec, query), spec.Memory[query], spec.Queries[query].Title); err != nil {
			return err
		}
	}
	for i, points := range spec.Bases {
		if err := checkPoints(ctx, device.CurveOf(spec.Curve).G1(), points, fmt.Sprint("the basis of commitment ", i)); err != nil {
			return err
		}
	}
	return nil
}

func checkPoints(ctx context.Context, group device.Group, points []byte, title string) error {
	size, isValid := group.AffineBytes(), validators[group]
	return parallel.Chunks(ctx, len(points)/size, 1<<14, func(first, end int) error {
		for i := first; i < end; i++ {
			if !isValid(points[i*size:][:size]) {
				return fmt.Errorf("%w: the proving key: point %d of %s is not on the curve; the key is damaged, so read or make it again", snark.ErrBadKey, i, title)
			}
		}
		return nil
	})
}

// checkMatrices finds any index that would take a kernel outside its arrays, which ends CUDA for the process.
func checkMatrices(ctx context.Context, spec *frontend.KeySpec) error {
	m := spec.Matrices
	if m == nil {
		return nil
	}
	if len(m.Starts) != spec.Rows || spec.Circuit != nil {
		return fmt.Errorf("%w: the key's Matrices need a start for each of its Rows, and cannot be used with a Circuit", snark.ErrBadKey)
	}
	return parallel.Chunks(ctx, spec.Rows, 1<<12, func(first, end int) error {
		for row := first; row < end; row++ {
			if !isRow(m.Words[min(m.Starts[row], uint64(len(m.Words))):], len(m.Coefficients)/device.ScalarBytes, spec.Scalars) {
				return fmt.Errorf("%w: constraint %d refers to a term, a coefficient or a wire that the system lacks; it is damaged, so read it again", snark.ErrBadKey, row)
			}
		}
		return nil
	})
}

func isRow(words []uint32, coefficients, scalars int) bool {
	if len(words) < 3 {
		return false
	}
	end := 3 + 2*(int(words[0])+int(words[1])+int(words[2]))
	if end > len(words) {
		return false
	}
	for i := 3; i < end; i += 2 {
		if int(words[i]) >= coefficients || int(words[i+1]) >= scalars {
			return false
		}
	}
	return true
}

func checkForm(spec *frontend.KeySpec) error {
	sys, native := SystemOf(spec), spec.Encoding == frontend.Native
	switch {
	case device.CurveOf(spec.Curve).ID() != spec.Curve:
		return errors.New("its Curve must be BLS12-381 or BN254")
	case len(spec.Queries) == 0 || spec.Queries[0].G2 || spec.Queries[0].Unused:
		return errors.New("its first query must be H, in G1")
	case slices.ContainsFunc(spec.Queries, func(q frontend.Query) bool { return q.AddedToH && (q.G2 || q.Unused) }):
		return errors.New("a query that is AddedToH cannot be G2 or Unused")
	case spec.H < frontend.Coefficients || spec.H > frontend.Derived || spec.H == frontend.Derived && sys == nil:
		return errors.New("its basis H is unknown, or is Derived without a Circuit")
	case native && (len(spec.Memory) != len(spec.Queries) || spec.Source != nil || sys != nil):
		return errors.New("the encoding Native needs a slice of Memory for each query, and neither a Source nor a Circuit")
	case !native && (spec.Encoding != frontend.Uncompressed || spec.Curve != ecc.BLS12_381):
		return errors.New("its Encoding is unknown, or is Uncompressed on another curve than BLS12-381")
	case !native && spec.Source == nil && len(spec.Memory) != len(spec.Queries):
		return errors.New("it needs a Source, or a slice of Memory for each query")
	case sys != nil && (spec.Scalars != sys.Inputs || spec.LogDomain != sys.LogDomain()):
		return errors.New("its Scalars and LogDomain must be those of its Circuit")
	}
	return nil
}

func checkSizes(spec *frontend.KeySpec) error {
	curve, private := device.CurveOf(spec.Curve), 0
	if sys := SystemOf(spec); sys != nil {
		private = sys.Aux
	} else if most := curve.MaxLogTransform() + 1; spec.LogDomain < 0 || spec.LogDomain > most {
		return fmt.Errorf("its domain of 2^%d is not within kiln's 2^%d on %v", spec.LogDomain, most, curve)
	}
	if n := 1 << spec.LogDomain; spec.Rows < 0 || spec.Rows > n || spec.Scalars < 1 {
		return fmt.Errorf("its domain of %d cannot hold %d constraints, or it has no scalars", n, spec.Rows)
	}
	for query, q := range spec.Queries {
		if !hasLength(q.HasPoint, spec.Scalars) || !hasLength(q.PrivateHasPoint, private) {
			return fmt.Errorf("the density of %s is not one of %d wires", q.Title, spec.Scalars+private)
		}
		if want, size := spec.PointCount(query), spec.PointBytes(query); spec.Source == nil && len(spec.Memory[query]) != want*size {
			return fmt.Errorf("%s has %d points, and needs %d", q.Title, len(spec.Memory[query])/size, want)
		}
	}
	return nil
}

func hasLength(bitmap []uint64, bits int) bool {
	return bitmap == nil || len(bitmap) == (bits+63)/64 && (bits%64 == 0 || bitmap[bits/64]>>(bits%64) == 0)
}

var validators = [...]func(point []byte) bool{
	device.G1:      validator[bls12381.G1Affine](blsfp.Modulus()),
	device.G2:      validator[bls12381.G2Affine](blsfp.Modulus()),
	device.BN254G1: validator[bn254.G1Affine](bn254fp.Modulus()),
	device.BN254G2: validator[bn254.G2Affine](bn254fp.Modulus()),
}

// validator accepts the identity, and points of the curve whose coordinates are below p, as
// the kernels' bounds require.
func validator[A any, P interface {
	*A
	IsOnCurve() bool
}](p *big.Int) func([]byte) bool {
	modulus := p.Bits()
	return func(point []byte) bool {
		for coordinate := range slices.Chunk(device.Values[big.Word](point), len(modulus)) {
			top := len(modulus) - 1
			for top > 0 && coordinate[top] == modulus[top] {
				top--
			}
			if coordinate[top] >= modulus[top] {
				return false
			}
		}
		return P(&device.Values[A](point)[0]).IsOnCurve()
	}
}
