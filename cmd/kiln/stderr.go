package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/internal/sys/plain"
	"github.com/kilnzk/kiln/internal/sys/relay"
)

// notef is progress.notef for a command that shows no progress at the time.
func notef(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintln(patientStderr(cmd), plain.Sprintf(format, args...))
}

// patientStderr returns standard error with writes that wait for its reader, unless that has stalled.
func patientStderr(cmd *cobra.Command) io.Writer {
	return settlingWriter{relay.NewWriter(cmd.ErrOrStderr())}
}

type settlingWriter struct{ relay *relay.Writer }

func (w settlingWriter) Write(lines []byte) (int, error) {
	defer w.relay.Settle()
	return w.relay.Write(lines)
}
