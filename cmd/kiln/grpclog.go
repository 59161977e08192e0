package main

import (
	"context"
	"io"
	"log/slog"
	"os"
	"strconv"
	"strings"

	"google.golang.org/grpc/grpclog"
)

// redirectGRPCLog sends grpc-go's lines, which it would write straight to standard error, to
// slog's default logger. The commands that serve make their own log the default. grpc-go's
// variables still choose the lines. It must be called before any use of gRPC.
func redirectGRPCLog() {
	info, warning := io.Discard, io.Discard
	var failure io.Writer = grpcLines{}
	switch strings.ToLower(os.Getenv("GRPC_GO_LOG_SEVERITY_LEVEL")) { // a writer also gets the graver lines
	case "info":
		info, failure = failure, info
	case "warning":
		warning, failure = failure, warning
	}
	verbosity, _ := strconv.Atoi(os.Getenv("GRPC_GO_LOG_VERBOSITY_LEVEL"))
	grpclog.SetLoggerV2(grpclog.NewLoggerV2WithVerbosity(info, warning, failure, verbosity))
}

// grpcLines takes lines of the form "DATE TIME SEVERITY: TEXT", one in each write.
type grpcLines struct{}

func (grpcLines) Write(line []byte) (int, error) {
	head, text, _ := strings.Cut(string(line), ": ")
	level := slog.LevelError
	if strings.HasSuffix(head, "INFO") {
		level = slog.LevelInfo
	} else if strings.HasSuffix(head, "WARNING") {
		level = slog.LevelWarn
	}
	slog.Log(context.Background(), level, "grpc-go", "text", strings.TrimSpace(text))
	return len(line), nil
}
