package gpuwork

import "github.com/kilnzk/kiln/internal/gpuapi"

// A Packer places arrays one after another in device memory. The zero Packer only
// measures them: Next is then their size.
type Packer struct {
	Stream gpuapi.Stream // for Put
	Next   gpuapi.Ptr
}

// Take returns room for an array.
func (p *Packer) Take(bytes int) gpuapi.Ptr {
	address := p.Next
	p.Next = address.Add(Align(bytes))
	return address
}

// Put is Take, and uploads the array if there is a stream.
func (p *Packer) Put(array []byte) gpuapi.Ptr {
	address := p.Take(len(array))
	if p.Stream != nil && len(array) > 0 {
		p.Stream.Upload(address, array)
	}
	return address
}
