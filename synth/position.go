package synth

import "github.com/kilnzk/kiln/internal/r1cs"

// origin is where a circuit starts: after the constant input.
func origin() r1cs.Position { return r1cs.Position{Input: 1} }

// count returns how many variables of a kind come before p. For Bit, which is
// indexed among all aux variables, it counts them all.
func count(p r1cs.Position, kind r1cs.Ref) int {
	switch kind {
	case r1cs.Bit:
		return p.Aux
	case r1cs.Wide:
		return p.Wide
	}
	return p.Input
}

func sizeOf(b *r1cs.Block) r1cs.Position {
	return r1cs.Position{Row: b.Rows, Input: b.Inputs, Aux: b.Aux, Wide: len(b.WideAux)}
}

func plus(p, q r1cs.Position) r1cs.Position {
	return r1cs.Position{Row: p.Row + q.Row, Input: p.Input + q.Input, Aux: p.Aux + q.Aux, Wide: p.Wide + q.Wide}
}

func minus(p, q r1cs.Position) r1cs.Position {
	return r1cs.Position{Row: p.Row - q.Row, Input: p.Input - q.Input, Aux: p.Aux - q.Aux, Wide: p.Wide - q.Wide}
}
