package gnark

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/constraint"
	"github.com/fxamacker/cbor/v2"

	"github.com/kilnzk/kiln/gnark/internal/tape"
)

// ReadSystem reads what a constraint system's WriteTo wrote, under any gnark from 0.11 on. gnark's own
// ReadFrom fails on the systems of versions before 0.13, since it has renumbered their types' CBOR tags.
//
// It refuses a system whose lengths or indexes are damaged. The file has no checksum, so a damaged
// coefficient usually passes.
func ReadSystem(curve ecc.ID, r io.Reader) (_ constraint.ConstraintSystem, err error) {
	defer catch(&err, damagedSystem+": its reader")
	if err := checkCurve(curve); err != nil {
		return nil, err
	}
	var header systemHeader
	if err := binary.Read(r, binary.LittleEndian, &header); err != nil {
		return nil, fmt.Errorf("the constraint system is cut short: %w", err)
	}
	if !header.isPlausible() {
		return nil, errors.New("this is no constraint system in the format of gnark 0.11 or later; an older one must be converted")
	}
	file, err := header.readRest(r)
	if err != nil {
		return nil, fmt.Errorf("the constraint system is cut short: %w", err)
	}
	sections := file[binary.Size(header):]
	if err := updateBody(sections[header.Levels+header.Instructions+header.Calldata:][:header.Body], curve); err != nil {
		return nil, err
	}
	if err := header.checkSections(sections); err != nil {
		return nil, fmt.Errorf("%s: %w", damagedSystem, err)
	}
	ccs := groth16.NewCS(curve)
	if _, err := ccs.ReadFrom(bytes.NewReader(file)); err != nil {
		return nil, fmt.Errorf("the constraint system is damaged, or needs a package that this program lacks: %w", err)
	}
	if c := new(circuit); c.setSystem(ccs) == nil {
		if err := tape.Check(curve, c.system, elements(c.curve.coefficients())); err != nil {
			return nil, fmt.Errorf("%s: %w", damagedSystem, err)
		}
	}
	return ccs, nil
}

const damagedSystem = "the constraint system is damaged, so copy or write it again"

func checkCurve(curve ecc.ID) error {
	if curve != ecc.BLS12_381 && curve != ecc.BN254 {
		return fmt.Errorf("%w: the curve must be ecc.BLS12_381 or ecc.BN254", errors.ErrUnsupported)
	}
	return nil
}

// A systemHeader starts a system's file. The four sections and the coefficients follow.
type systemHeader struct {
	Length                               uint64 // of all that follows the version
	Major, Minor, Patch                  uint64
	Levels, Instructions, Calldata, Body uint64
}

// sectionLengthsBytes is the part of the header that its Length counts.
const sectionLengthsBytes = 4 * 8

func (h *systemHeader) isPlausible() bool {
	return h.Major == 0 && h.Minor >= 10 && max(h.Length, h.Minor, h.Levels, h.Instructions, h.Calldata, h.Body) < 1<<48 &&
		sectionLengthsBytes+h.Levels+h.Instructions+h.Calldata+h.Body <= h.Length
}

// readRest returns the whole file. It takes no more memory than the reader has bytes for.
func (h *systemHeader) readRest(r io.Reader) ([]byte, error) {
	var file bytes.Buffer
	if err := binary.Write(&file, binary.LittleEndian, h); err != nil {
		return nil, err
	}
	file.Grow(int(min(h.Length, 1<<30)) + bytes.MinRead)
	_, err := io.CopyN(&file, r, int64(h.Length-sectionLengthsBytes))
	return file.Bytes(), err
}

// gnark numbers the CBOR tags of its types in a row, from firstTag. These are the old and new tags of the
// types in an R1CS that were renumbered.
const (
	firstTag                          = 5309735
	oldLookupTag, lookupTag           = firstTag + 6, firstTag + 13
	oldCommitmentsTag, commitmentsTag = firstTag + 7, firstTag + 2
)

// A tagView is a tagged value in place. The tags concerned take four bytes.
type tagView []byte

// UnmarshalCBOR implements cbor.Unmarshaler. It is given a part of the decoder's input.
func (v *tagView) UnmarshalCBOR(data []byte) error {
	*v = data
	return nil
}

func (v tagView) renumber(from, to uint32) bool {
	const tagOfFourBytes = 0xda
	if len(v) < 5 || v[0] != tagOfFourBytes || binary.BigEndian.Uint32(v[1:]) != from {
		return false
	}
	binary.BigEndian.PutUint32(v[1:], to)
	return true
}

// updateBody checks a system's field, and gives its tags the current numbers, in place.
func updateBody(body []byte, curve ecc.ID) error {
	var system struct {
		ScalarField    string
		Blueprints     []tagView
		CommitmentInfo tagView
	}
	mode, err := cbor.DecOptions{MaxArrayElements: 1<<31 - 1, MaxMapPairs: 1<<31 - 1}.DecMode()
	if err == nil {
		err = mode.Unmarshal(body, &system)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", damagedSystem, err)
	}
	if system.ScalarField != curve.ScalarField().Text(16) {
		return fmt.Errorf("the constraint system is for another curve than %v", curve)
	}
	if system.CommitmentInfo.renumber(oldCommitmentsTag, commitmentsTag) {
		for _, blueprint := range system.Blueprints {
			blueprint.renumber(oldLookupTag, lookupTag)
		}
	}
	return nil
}
