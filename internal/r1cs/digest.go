package r1cs

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	sha256 "github.com/minio/sha256-simd"
)

// Digest identifies the system, however it is cut into blocks. It is the hex
// SHA-256 of this stream, in which integers are little-endian:
//
//   - For each row, and in it for A, B and C: a u32 count of terms, then each
//     term's u32 Variable and u32 coefficient number. Inputs come first, then aux
//     variables, both ascending. Coefficients are numbered by first appearance.
//   - Each numbered coefficient, as 32 canonical little-endian bytes.
//   - Rows, Inputs and Aux, as u64.
func (s *System) Digest(ctx context.Context) (string, error) {
	const buffers, chunkBytes = 3, 1 << 20
	full, empty := make(chan []byte, buffers), make(chan []byte, buffers)
	for range buffers - 1 {
		empty <- nil
	}
	sum := make(chan []byte)
	go func() {
		// Not crypto/sha256, which mixes VEX with SSE instructions. Recent Intel cores can run that mix
		// far slower on a thread whose upper vector registers are in use, as fr.Vector leaves them.
		hash := sha256.New()
		for chunk := range full {
			hash.Write(chunk)
			empty <- chunk[:0]
		}
		sum <- hash.Sum(nil)
	}()

	stream := digestStream{system: s, numbers: make([]uint32, len(s.Coefficients))}
	var chunk []byte
	for i := 0; i < len(s.Instances) && ctx.Err() == nil; i++ {
		stream.enter(&s.Instances[i])
		for row := range stream.block.Rows {
			if chunk = stream.appendRow(chunk, row); len(chunk) >= chunkBytes {
				full <- chunk
				chunk = <-empty
			}
		}
	}
	full <- stream.appendTrailer(chunk)
	close(full)
	digest := hex.EncodeToString(<-sum)
	if err := ctx.Err(); err != nil {
		return "", err
	}
	return digest, nil
}

// A digestStream serialises a system, instance by instance.
type digestStream struct {
	system   *System
	numbers  []uint32 // for each coefficient, its number plus one, or zero if unseen
	numbered []uint32 // the coefficients seen, in order

	block     *Block
	variables [4][]Variable // of the current instance, by kind of Ref and index
	terms     []globalTerm
}

type globalTerm struct {
	rank        Variable // the variable with InputFlag flipped, so that inputs sort first
	coefficient uint32
}

func (d *digestStream) enter(in *Instance) {
	d.block = &d.system.Blocks[in.Block]
	for kind, count := range [...]int{d.block.Aux, len(d.block.WideAux), d.block.Inputs, len(in.Imports)} {
		d.variables[kind] = d.variables[kind][:0]
		for i := range count {
			d.variables[kind] = append(d.variables[kind], d.system.Variable(in, Ref(kind<<30|i)))
		}
	}
}

func (d *digestStream) appendRow(out []byte, row int) []byte {
	for matrix := range d.block.Matrices {
		terms := d.sortedTerms(d.block.Matrices[matrix].Row(row))
		out = binary.LittleEndian.AppendUint32(out, uint32(len(terms)))
		for _, term := range terms {
			if d.numbers[term.coefficient] == 0 {
				d.numbered = append(d.numbered, term.coefficient)
				d.numbers[term.coefficient] = uint32(len(d.numbered))
			}
			out = binary.LittleEndian.AppendUint64(out, uint64(term.rank^InputFlag)|uint64(d.numbers[term.coefficient]-1)<<32)
		}
	}
	return out
}

// sortedTerms returns a row in digest order, in a slice that the next call
// reuses. Package synth stores most rows in that order already.
func (d *digestStream) sortedTerms(row []Term) []globalTerm {
	if cap(d.terms) < len(row) {
		d.terms = make([]globalTerm, len(row))
	}
	terms, sorted := d.terms[:len(row)], true
	var previous Variable
	for i, term := range row {
		var rank Variable
		if term.Ref != One {
			rank = d.variables[term.Ref>>30][term.Ref.Index()] ^ InputFlag
		}
		if rank < previous {
			sorted = false
		}
		terms[i], previous = globalTerm{rank, term.Coefficient}, rank
	}
	if !sorted {
		slices.SortFunc(terms, func(x, y globalTerm) int { return cmp.Compare(x.rank, y.rank) })
	}
	return terms
}

func (d *digestStream) appendTrailer(out []byte) []byte {
	for _, index := range d.numbered {
		var canonical [fr.Bytes]byte
		fr.LittleEndian.PutElement(&canonical, d.system.Coefficients[index])
		out = append(out, canonical[:]...)
	}
	for _, count := range []int{d.system.Rows, d.system.Inputs, d.system.Aux} {
		out = binary.LittleEndian.AppendUint64(out, uint64(count))
	}
	return out
}
