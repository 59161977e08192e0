package fixedbase

// field is a pointer to one of gnark-crypto's field elements.
type field[F any] interface {
	*F
	Add(x, y *F) *F
	Sub(x, y *F) *F
	Neg(x *F) *F
	Double(x *F) *F
	Mul(x, y *F) *F
	Square(x *F) *F
	Inverse(x *F) *F
	SetOne() *F
	IsZero() bool
}

// An affine point has the layout of gnark-crypto's, and (0, 0) is infinity.
type affine[F any] struct{ X, Y F }

// An adder adds many pairs of affine points with one inversion, by Montgomery's
// trick. That makes 5M + 1S a pair, against 7M + 4S for a Jacobian mixed addition.
type adder[F any, P field[F]] struct {
	pending []addition[F]
	// Temporaries live here because a generic call would move each to the heap.
	product, slope, x F
}

// An addition adds a point with abscissa x to sum, along a line of slope rise/run.
type addition[F any] struct {
	sum       *affine[F]
	x         *F
	rise, run F
}

// add queues sum += q, or with negate sum −= q. Until flush, neither point may
// change and sum may not be used again. q must be finite.
func (a *adder[F, P]) add(sum, q *affine[F], negate bool) {
	// No point of either group has y = 0, because their order is odd.
	if P(&sum.Y).IsZero() {
		if *sum = *q; negate {
			P(&sum.Y).Neg(&sum.Y)
		}
		return
	}
	a.pending = append(a.pending, addition[F]{sum: sum, x: &q.X})
	op := &a.pending[len(a.pending)-1]
	rise, run := P(&op.rise), P(&op.run)
	if negate {
		rise.Add(&sum.Y, &q.Y)
	} else {
		rise.Sub(&sum.Y, &q.Y)
	}
	run.Sub(&sum.X, &q.X)
	switch {
	case !run.IsZero():
	case rise.IsZero(): // the tangent: 3x² / 2y
		run.Square(&sum.X)
		rise.Add(rise.Double(run), run)
		run.Double(&sum.Y)
	default: // opposite points
		*sum = affine[F]{}
		a.pending = a.pending[:len(a.pending)-1]
	}
}

// flush carries out the queued additions.
func (a *adder[F, P]) flush() {
	product, slope, x := P(&a.product), P(&a.slope), P(&a.x)
	product.SetOne()
	for i := range a.pending {
		op := &a.pending[i]
		P(&op.rise).Mul(&op.rise, product)
		product.Mul(product, &op.run)
	}
	product.Inverse(product)
	for i := len(a.pending) - 1; i >= 0; i-- {
		op := &a.pending[i]
		sum := op.sum
		slope.Mul(&op.rise, product)
		product.Mul(product, &op.run)
		// x₃ = λ² − x₁ − x₂, y₃ = λ(x₁ − x₃) − y₁
		x.Sub(x.Sub(x.Square(slope), &sum.X), op.x)
		slope.Mul(slope, P(&sum.X).Sub(&sum.X, x))
		P(&sum.Y).Sub(slope, &sum.Y)
		sum.X = *x
	}
	a.pending = a.pending[:0]
}
