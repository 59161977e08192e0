package cuzk

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// Field numbers of proving.proto.
const (
	SubmitField        = 1  // of ProveRequest
	KindField          = 2  // of SubmitProofRequest, like the next two
	vanillaProofField  = 10 // bytes
	vanillaProofsField = 11 // repeated bytes
)

// An empty entry of a list has 2 bytes on the wire, and takes a hundred times that on its
// way to being refused. So a request may have spareProofs entries, which covers a full
// partition of 2,349 sectors, and one more for each bytesPerProof of its size, which is
// less than any vanilla proof has.
const (
	spareProofs   = 4096
	bytesPerProof = 256
	// maxOtherFields bounds the bytes that are not vanilla proofs. Curio sends about 200.
	maxOtherFields = 256 << 10
)

// Unwrap returns the encoded SubmitProofRequest inside an encoded ProveRequest, or nil if
// there is none. The result lies in message, which it may overwrite.
func Unwrap(message []byte) (submit []byte, err error) {
	err = eachField(message, func(number protowire.Number, _, value []byte) error {
		switch {
		case number != SubmitField || value == nil:
		case submit == nil:
			submit = value
		default: // protobuf merges repeats, as joining them does
			submit = append(submit, value...)
		}
		return nil
	})
	return submit, err
}

// DecodeRequest decodes a SubmitProofRequest whose vanilla proofs then lie in message. It
// refuses one that would take memory out of proportion to its size.
func DecodeRequest(message []byte) (*pb.SubmitProofRequest, error) {
	var single, others []byte
	var list [][]byte
	most := spareProofs + len(message)/bytesPerProof
	err := eachField(message, func(number protowire.Number, field, value []byte) error {
		switch {
		case number == vanillaProofField && value != nil:
			single = value[:len(value):len(value)]
		case number == vanillaProofsField && value != nil:
			if list = append(list, value[:len(value):len(value)]); len(list) > most {
				return fmt.Errorf("the request has over %d entries in %s: most of its vanilla_proofs are empty or cut short",
					most, bytesize.Format(int64(len(message))))
			}
		case len(others)+len(field) > maxOtherFields:
			return fmt.Errorf("the request has over %s in fields other than its vanilla proofs", bytesize.Format(maxOtherFields))
		default:
			others = append(others, field...)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	req := new(pb.SubmitProofRequest)
	if err := proto.Unmarshal(others, req); err != nil {
		return nil, fmt.Errorf("the request is malformed: %w", err)
	}
	req.VanillaProof, req.VanillaProofs = single, list
	return req, nil
}

// eachField visits a message's fields, each with its tag. value is nil unless the field is
// bytes or a message.
func eachField(message []byte, visit func(number protowire.Number, field, value []byte) error) error {
	for len(message) > 0 {
		number, typ, n := protowire.ConsumeField(message)
		if n < 0 {
			return fmt.Errorf("the request is malformed: %w", protowire.ParseError(n))
		}
		var value []byte
		if _, _, tag := protowire.ConsumeTag(message); typ == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(message[tag:])
		}
		if err := visit(number, message[:n], value); err != nil {
			return err
		}
		message = message[n:]
	}
	return nil
}
