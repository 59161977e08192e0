package intake

import (
	"encoding/binary"
	"io"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/fil"
)

const (
	// frameHeader is what precedes a gRPC message: a flag and a big-endian length.
	frameHeader = 5
	// peekBytes reaches past the longest request id. Protobuf encoders write fields
	// in the order of their numbers, so the kind comes right after the id.
	peekBytes = 4096

	requestIDField = 1 // of SubmitProofRequest
)

// A head is the start of a request.
type head struct {
	bytes []byte // the frame's header and up to peekBytes of the message
	size  int64  // of the whole message
}

func readHead(r io.Reader) (head, error) {
	buf := make([]byte, frameHeader+peekBytes)
	if _, err := io.ReadFull(r, buf[:frameHeader]); err != nil {
		return head{}, err
	}
	size := int64(binary.BigEndian.Uint32(buf[1:]))
	buf = buf[:frameHeader+min(size, peekBytes)]
	_, err := io.ReadFull(r, buf[frameHeader:])
	return head{bytes: buf, size: size}, err
}

func (h head) compressed() bool { return h.bytes[0] != 0 }

// readRest fills message, which has the head's size, and reads nothing beyond it.
func (h head) readRest(r io.Reader, message []byte) error {
	_, err := io.ReadFull(r, message[copy(message, h.bytes[frameHeader:]):])
	return err
}

// peek returns the proof kind and the id of a SubmitProofRequest, which is wrapped if it is
// inside a ProveRequest. Each is zero if the head does not say.
func (h head) peek(wrapped bool) (fil.Kind, string) {
	message := h.bytes[frameHeader:]
	if wrapped {
		message = seek(message, cuzk.SubmitField, protowire.BytesType)
		_, n := protowire.ConsumeVarint(message)
		if n < 0 {
			return 0, ""
		}
		message = message[n:]
	}
	id, _ := protowire.ConsumeString(seek(message, requestIDField, protowire.BytesType))
	kind, _ := protowire.ConsumeVarint(seek(message, cuzk.KindField, protowire.VarintType))
	if kind > uint64(fil.WinningPoSt) {
		return 0, id
	}
	return fil.Kind(kind), id
}

// seek returns what follows a field's tag in a message that may be cut short, or
// nil if the field is not there.
func seek(message []byte, field protowire.Number, wire protowire.Type) []byte {
	for {
		number, typ, n := protowire.ConsumeTag(message)
		if n < 0 {
			return nil
		}
		message = message[n:]
		if number == field && typ == wire {
			return message
		}
		if n = protowire.ConsumeFieldValue(number, typ, message); n < 0 {
			return nil
		}
		message = message[n:]
	}
}
