// Package pb is the Go code generated from daemon/proving.proto.
//
// Generating needs protoc, protoc-gen-go and protoc-gen-go-grpc.
package pb

//go:generate protoc -I ../../.. --go_out=../../.. --go_opt=module=github.com/kilnzk/kiln --go-grpc_out=../../.. --go-grpc_opt=module=github.com/kilnzk/kiln daemon/proving.proto
