package plan

import (
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// baseBytes is an estimate of the program, Go's runtime, and the driver's host memory for a card.
const baseBytes = 256 * bytesize.MiB

// RAM is the process's resident memory, in bytes, with every circuit's proofs in flight at once.
type RAM struct {
	Witnesses int64 `json:"witness_bytes"`
	Points    int64 `json:"-"` // on the CPU
	Ring      int64 `json:"ring_bytes"`
	Circuits  int64 `json:"circuit_bytes"` // with their selections
	Inputs    int64 `json:"input_bytes"`
	Base      int64 `json:"base_bytes"`
	// Total is their sum. Most adds the copy of each request that the daemon's front keeps, and the
	// garbage of a long run: Go's collector lets the heap grow to twice what is live.
	Total int64 `json:"total_bytes"`
	Most  int64 `json:"most_bytes"`

	extra int64
}

// add counts a circuit in, and returns the part that it shares with no other.
func (r *RAM) add(cards int, sys *r1cs.System, p placement, witnesses int64, in input, inFlight int) int64 {
	circuit := systemBytes(sys) + int64(cards)*p.Selections
	inputs := int64(inFlight) * (in.request + in.decoded + in.parsed)

	r.Witnesses, r.Points, r.Circuits, r.Inputs = r.Witnesses+witnesses, r.Points+p.hostBytes, r.Circuits+circuit, r.Inputs+inputs
	r.Ring, r.Base = max(r.Ring, int64(cards)*p.Ring), int64(max(1, cards))*baseBytes
	r.Total = r.Witnesses + r.Points + r.Ring + r.Circuits + r.Inputs + r.Base
	// A decoded request is garbage that Total has already.
	r.extra += circuit + int64(inFlight)*(2*in.request+in.parsed-in.decoded)
	r.Most = r.Total + r.extra
	return witnesses + p.hostBytes + circuit + inputs
}

// systemBytes returns the size of a compiled circuit's arrays.
func systemBytes(sys *r1cs.System) int64 {
	total := sizeOf(sys.Blocks) + sizeOf(sys.Instances) + sizeOf(sys.Coefficients) + sizeOf(sys.IsWide) + sizeOf(sys.InA) + sizeOf(sys.InB)
	for _, block := range sys.Blocks {
		total += sizeOf(block.WideAux)
		for _, matrix := range block.Matrices {
			total += sizeOf(matrix.RowStart) + sizeOf(matrix.Terms)
		}
	}
	for _, instance := range sys.Instances {
		total += sizeOf(instance.Imports)
	}
	return total
}

func sizeOf[T any](items []T) int64 { return int64(len(device.Bytes(items[:cap(items)]))) }

// An input is one proof's, in bytes: as Curio sends it, without its base64, and as kiln keeps it.
type input struct{ request, decoded, parsed int64 }

// An opening counts the field elements and the levels of Merkle paths.
type opening struct{ elements, levels int }

func (o opening) plus(n int, other opening) opening {
	return opening{o.elements + n*other.elements, o.levels + n*other.levels}
}

func openingOf(tree fil.Tree) opening {
	o := opening{2, len(tree.Arities)} // with the root and the leaf
	for _, arity := range tree.Arities {
		o.elements += arity - 1
	}
	return o
}

func (o opening) bytes(element, level int) int64 { return int64(o.elements*element + o.levels*level) }

func inputOf(c fil.Circuit) input {
	// In JSON a random byte is 2.57 digits and a comma, and a level has its field names.
	const jsonElement, jsonLevel, bincodeLevel, parsedLevel = 116, 24, 16, 32
	data, replica := openingOf(c.Size.TreeD()), openingOf(c.Size.TreeR())
	var all opening
	switch c.Kind {
	case fil.PoRep:
		shape := c.Size.PoRep()
		column, challenges := replica.plus(shape.Layers, opening{elements: 1}), partitions(c)*shape.Challenges
		all = all.plus(challenges, data.plus(1, replica).plus(1+fil.DRGParents+fil.ExpanderParents, column))
		// The JSON repeats 37 parents for each layer's label, and for the encoding.
		text := all.plus(challenges*(shape.Layers+1), opening{elements: 37}).bytes(jsonElement, jsonLevel)
		return input{text * 4 / 3, text, all.bytes(fr.Bytes, parsedLevel)}
	case fil.Snap:
		shape := c.Size.Snap()
		all = all.plus(shape.Partitions, opening{elements: shape.ApexLeaves}.plus(shape.Challenges, data.plus(2, replica)))
	default:
		all = all.plus(c.PoSt().Sectors*c.PoSt().Challenges, replica)
	}
	return input{request: all.bytes(fr.Bytes, bincodeLevel), parsed: all.bytes(fr.Bytes, parsedLevel)}
}
