package backend

import (
	"context"

	"github.com/consensys/gnark-crypto/ecc"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/synth"
)

// SmallLogDomain is the log2 of the largest domain of a small key. A card keeps a workspace and
// memory in reserve for such keys.
const SmallLogDomain = 20

// CircuitSpec describes a form of the .params file of sys. Its queries are indexed by snark.Section.
func CircuitSpec(sys *r1cs.System, form snark.Form, source frontend.Source) *frontend.KeySpec {
	spec := &frontend.KeySpec{
		Curve: ecc.BLS12_381, LogDomain: sys.LogDomain(), Source: source, Encoding: frontend.Uncompressed,
		Scalars: sys.Inputs, Circuit: (*synth.Circuit)(r1cs.NewHandle(sys)),
		Queries: []frontend.Query{
			snark.H:  {Name: "h"},
			snark.L:  {Name: "l", HasPoint: r1cs.NewBitmap(sys.Inputs), AddedToH: true},
			snark.A:  {Name: "a", PrivateHasPoint: sys.InA},
			snark.B1: {Name: "b1", HasPoint: sys.InputInB, PrivateHasPoint: sys.InB, Unused: true},
			snark.B2: {Name: "b2", HasPoint: sys.InputInB, PrivateHasPoint: sys.InB, G2: true},
		},
	}
	if form == snark.Derived {
		spec.H, spec.Queries[snark.L].HasPoint = frontend.Derived, nil
	}
	for section := range snark.Sections {
		spec.Queries[section].Title, spec.Queries[section].Identities = section.String(), form.Replaces(section)
	}
	return spec
}

// SystemOf returns a key's compiled circuit, or nil.
func SystemOf(spec *frontend.KeySpec) *r1cs.System {
	if spec.Circuit == nil {
		return nil
	}
	return (*r1cs.Handle)(spec.Circuit).System()
}

// GroupOf returns the group of a query's points.
func GroupOf(spec *frontend.KeySpec, query int) device.Group {
	return device.CurveOf(spec.Curve).Group(spec.Queries[query].G2)
}

// Affine converts a sum for each query to the form that Run.Collect returns.
func Affine(spec *frontend.KeySpec, sums []device.Sum) snark.Sums {
	affine := make(snark.Sums, len(sums))
	for query := range sums {
		affine[query] = sums[query].Affine(GroupOf(spec, query))
	}
	return affine
}

// A Computed is a source whose points a device must first compute, as a development key's are. A device
// that loads one leaves room for its Multiplier.
type Computed interface {
	// Compute takes the place of Open.
	Compute(ctx context.Context, dev Device, req KeyRequest) (frontend.Reader, error)
}

// OpenPoints opens the points of the key that dev is loading.
func (req KeyRequest) OpenPoints(ctx context.Context, dev Device) (frontend.Reader, error) {
	switch source := req.Key.Source.(type) {
	case nil:
		return memoryReader{req.Key}, nil
	case Computed:
		return source.Compute(ctx, dev, req)
	default:
		return openPersistent(ctx, source)
	}
}

// Reserve calls ReserveHost, if that is set.
func (req KeyRequest) Reserve(bytes int64) (release func(), err error) {
	if req.ReserveHost == nil {
		return func() {}, nil
	}
	return req.ReserveHost(bytes)
}

type memoryReader struct{ spec *frontend.KeySpec }

func (memoryReader) Name(int) string  { return "the proving key" }
func (memoryReader) Identity() string { return "" }
func (memoryReader) Close() error     { return nil }

func (r memoryReader) ReadPoints(_ context.Context, query, first int, dst []byte) error {
	copy(dst, r.spec.Memory[query][first*r.spec.PointBytes(query):])
	return nil
}
