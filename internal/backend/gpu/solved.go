package gpu

import (
	"context"
	"fmt"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/solved"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/ntt"
)

// This file has what a solved key does in its own way. All its points are wide, so it has no
// passes. Its circuit on the card is the densities of its queries and the tables of its curve.

var denseSections = []snark.Section{snark.L, snark.A, snark.B2}

// measureSolved is measureCircuit for a solved key.
func (s *shape) measureSolved(card device.Card, req backend.KeyRequest) error {
	k := req.Solved
	s.solved, s.curve, s.logDomain = k, k.Curve, k.LogDomain
	s.witnessBytes, s.scalars = k.WitnessBytes(), max(k.Wires, k.Points(solved.Knowledge))
	if most := k.Curve.MaxLogTransform(); k.LogDomain > most || s.scalars > 1<<device.MaxLogSize {
		return fmt.Errorf("%w: on %v the GPU backend takes at most 2^%d constraints and 2^%d wires", device.ErrNoRoom, k.Curve, most, device.MaxLogSize)
	}
	planner := ntt.Planner(card)
	s.circuitBytes = len(denseSections)*device.Align(selectionBytes(k.Wires)) + planner.TableBytes(k.Curve, k.LogDomain)
	s.needs.tables = planner.TableBytes(device.BLS12381, 0) // the least that a workspace has
	for section := range snark.Sections {
		s.wide[section].count = k.Points(section)
	}
	return nil
}

func uploadSolved(card device.Card, stream device.Stream, memory device.Ptr, k *solved.Key) *circuit {
	p, c := device.Packer{Stream: stream, Next: memory}, &circuit{}
	for _, section := range denseSections {
		wires := k.Query(section).Wires
		c.wideScalars[section] = p.Put(device.Bytes(newSelection(k.Wires, func(i int) uint64 { return wires[i] })))
	}
	c.tables = ntt.Planner(card).Tabulate(stream, k.Curve, p.Next, k.LogDomain)
	return c
}

// A solvedSource stands in for a key's file. It yields points as the kernels read them.
type solvedSource struct{ key *solved.Key }

func (s solvedSource) Name(snark.Section) string { return s.key.Name }

func (s solvedSource) ReadPoints(_ context.Context, section snark.Section, first int, dst []byte) error {
	copy(dst, s.key.Query(section).Points[first*s.key.PointBytes(section):])
	return nil
}

// solvedSteps is steps for a solved key.
func (r *run) solvedSteps() (work []device.Step) {
	k, one := r.key, r.key.curve.One()
	if k.logDomain > 0 { // Otherwise H has no points.
		var scalars device.Scalars
		work, scalars = r.divide(k.circuit.tables, r.afterCopying)
		if k.solved.ReversedH {
			work = append(work, r.transformStep(func() {
				k.device.main.BitReverse(k.curve, scalars.A, k.logDomain, one)
				k.device.main.BitReverse(k.curve, scalars.B, k.logDomain, one)
			}))
		}
		work = append(work, r.msmSteps(snark.H, scalars)...)
	}
	for _, section := range denseSections {
		work = append(work, r.msmSteps(section, device.Scalars{
			A: r.wide, Selection: k.circuit.wideScalars[section], Count: k.solved.Wires, AScale: one,
		})...)
	}
	return append(work, r.msmSteps(solved.Knowledge, device.Scalars{
		A: r.wide.Add(k.solved.Wires * device.ScalarBytes), Count: k.points(solved.Knowledge), AScale: one,
	})...)
}

// afterCopying is the rowFiller of a solved witness.
func (r *run) afterCopying(matrix int, values device.Ptr, reversal int, step device.Step) []device.Step {
	k, main, rest := r.key, r.key.device.main, step.Issue
	size := k.solved.Rows * device.ScalarBytes
	offset, onCard := k.witnessBytes-(3-matrix)*size, r.slot != nil
	step.Issue = func() {
		r.trace.Kernels(main, "constraints", func() {
			switch {
			case size == 0:
			case onCard:
				main.Copy(values, r.wide.Add(offset), size)
			default:
				main.Upload(values, r.witness.Bytes()[offset:][:size])
			}
			if padding := device.ScalarBytes<<k.logDomain - size; padding > 0 {
				main.Fill(values.Add(size), 0, padding)
			}
			main.BitReverse(k.curve, values, reversal, k.curve.One())
		})
		rest()
	}
	return []device.Step{step}
}
