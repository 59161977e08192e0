package intake

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// An empty entry of a list has 2 bytes on the wire, and takes a hundred times that on its
// way to being refused. So a request may have spareFields fields, which covers a full
// partition of 2,349 sectors, and one more for each bytesPerField of its size, which is
// less than any vanilla proof has.
const (
	spareFields   = 4096
	bytesPerField = 256
)

// checkFields refuses a SubmitProofRequest, which is wrapped if it is inside a ProveRequest,
// whose decoding would take memory out of proportion to its size.
func checkFields(message []byte, wrapped bool) error {
	if n, limit := countFields(message, wrapped), spareFields+len(message)/bytesPerField; n > limit {
		return fmt.Errorf("the request has %d fields in %s, where the limit is %d: most of its vanilla_proofs are empty or cut short",
			n, bytesize.Format(int64(len(message))), limit)
	}
	return nil
}

// countFields counts up to the first malformed field, where the decoder stops too.
func countFields(message []byte, wrapped bool) (count int) {
	for ; ; count++ {
		number, typ, tag := protowire.ConsumeTag(message)
		if tag < 0 {
			return count
		}
		message = message[tag:]
		n := protowire.ConsumeFieldValue(number, typ, message)
		if n < 0 {
			return count
		}
		if wrapped && number == submitField && typ == protowire.BytesType { // repeats are merged
			inner, _ := protowire.ConsumeBytes(message)
			count += countFields(inner, false)
		}
		message = message[n:]
	}
}
