package device

// A Packer places arrays one after another in device memory. The zero Packer only
// measures them: Next is then their size.
type Packer struct {
	Stream Stream // for Put
	Next   Ptr
}

// Take returns the address of another array.
func (p *Packer) Take(bytes int) Ptr {
	address := p.Next
	p.Next = address.Add(Align(bytes))
	return address
}

// Put is Take, and uploads the array if there is a stream.
func (p *Packer) Put(array []byte) Ptr {
	address := p.Take(len(array))
	if p.Stream != nil && len(array) > 0 {
		p.Stream.Upload(address, array)
	}
	return address
}
