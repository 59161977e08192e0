package device

// Points is an array of affine points, of which the first Resident are on the
// card and the others in host memory.
type Points struct {
	Group           Group
	Count, Resident int
	Device          Ptr
	Host            []byte
}

// A Ring streams points through two buffers on the card: one is filled while
// kernels read the other.
type Ring struct {
	Copy        Stream
	Buffers     Ptr // two of BufferBytes each
	BufferBytes int

	turn     int
	consumed [2]Event
}

// Use calls enqueue with the address of a range of points, which is either all
// resident or all on the host and no larger than a buffer. The kernels that
// enqueue puts on the consumer may read the range once it has called arrived.
func (r *Ring) Use(consumer Stream, trace *Trace, points *Points, first, count int, enqueue func(address Ptr, arrived func())) {
	size := points.Group.AffineBytes()
	if first < points.Resident {
		enqueue(points.Device.Add(first*size), func() {})
		return
	}
	buffer := r.Buffers.Add(r.turn * r.BufferBytes)
	if consumed := r.consumed[r.turn]; consumed != nil {
		r.Copy.After(consumed)
		consumed.Free()
	}
	trace.Upload(r.Copy, "key", buffer, points.Host[(first-points.Resident)*size:][:count*size])
	filled := r.Copy.Record()
	enqueue(buffer, func() { consumer.After(filled) })
	filled.Free()
	r.consumed[r.turn] = consumer.Record()
	r.turn ^= 1
}

// Reset forgets earlier uses, whose consumers must have finished, and returns
// any error of the copies.
func (r *Ring) Reset() error {
	if r.consumed == [2]Event{} {
		return nil
	}
	for i, consumed := range r.consumed {
		if consumed != nil {
			consumed.Free()
			r.consumed[i] = nil
		}
	}
	return r.Copy.Sync()
}
