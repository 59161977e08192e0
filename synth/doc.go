// Package synth builds rank-1 constraint systems over the scalar field of
// BLS12-381, and their witnesses.
//
// A circuit is written once, as a [Definition]. [Compile] runs it to record the
// constraints, and ignores the values. [Circuit.Assign] runs it again for each
// proof to record the values, and ignores the constraints. A witness takes one bit
// for each [Bit] and one field element for each [Num].
//
// [Builder.Repeat] marks the part of a circuit that occurs many times. It is stored once, and its
// iterations are assigned in parallel.
//
// The gadgets lay out their variables and constraints as those of bellperson,
// neptune and rust-fil-proofs do, so a port of a circuit fits the original's keys.
// Nothing in this package runs in constant time.
package synth
