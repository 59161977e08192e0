package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/internal/cuzk/client"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/plain"
)

func (f *remoteFlags) statusCommand() *cobra.Command {
	var asJSON bool
	cmd := f.command("status", "Show a daemon's version, cards, keys and queues", func(cmd *cobra.Command, client *client.Client) error {
		status, err := client.Status(cmd.Context())
		switch {
		case err != nil:
			return err
		case asJSON:
			return printMessage(cmd, status)
		}
		metrics, _ := client.Metrics(cmd.Context()) // they only add to the first line
		return writeDaemonStatus(cmd.OutOrStdout(), describeDaemon(metrics), status)
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the GetStatus message as JSON")
	return cmd
}

func writeDaemonStatus(out io.Writer, description string, status *pb.GetStatusResponse) error {
	size := func(n uint64) string { return bytesize.Format(int64(n)) }
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "%sup %v; %d proofs completed, %d failed; %s pinned of %s\n",
		description, time.Duration(status.GetUptimeSeconds())*time.Second, status.GetTotalProofsCompleted(), status.GetTotalProofsFailed(),
		size(status.GetPinnedMemoryBytes()), size(status.GetPinnedMemoryLimitBytes()))
	fmt.Fprintln(w, "\ncard\tname\tfree\ttotal\tjob")
	for _, g := range status.GetGpus() {
		job := "idle"
		if g.GetCurrentJobId() != "" {
			job = fmt.Sprintf("%s %q", g.GetCurrentProofKind(), g.GetCurrentJobId())
		}
		fmt.Fprintf(w, "%d\t%s\t%s\t%s\t%s\n", g.GetOrdinal(), g.GetName(), size(g.GetVramFreeBytes()), size(g.GetVramTotalBytes()), job)
	}
	fmt.Fprintln(w, "\nqueue\twaiting\trunning")
	for _, q := range status.GetQueues() {
		fmt.Fprintf(w, "%s\t%d\t%d\n", q.GetProofKind(), q.GetPending(), q.GetInProgress())
	}
	fmt.Fprintln(w, "\nkey\ttier\tsize\tjobs")
	for _, k := range status.GetLoadedSrs() {
		fmt.Fprintf(w, "%s\t%v\t%s\t%d\n", k.GetCircuitId(), k.GetTier(), size(k.GetSizeBytes()), k.GetRefCount())
	}
	return w.Flush()
}

// describeDaemon returns text such as "kiln v1.0.0 (CUDA), ready; ". cuzk's protocol has no
// field for either, and cuzk's metrics give "".
func describeDaemon(metrics string) string {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, _ := parser.TextToMetricFamilies(strings.NewReader(metrics))
	build, ready := families["kiln_build_info"].GetMetric(), families["kiln_ready"].GetMetric()
	if len(build) == 0 || len(build[0].GetLabel()) == 0 || len(ready) == 0 {
		return ""
	}
	state := "ready"
	if ready[0].GetGauge().GetValue() == 0 {
		state = "not ready"
	}
	return plain.Sprintf("kiln %s, %s; ", build[0].GetLabel()[0].GetValue(), state)
}
