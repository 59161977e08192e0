package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/kilnzk/kiln/internal/cuzk/client"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/plain"
)

func (f *remoteFlags) statusCommand() *cobra.Command {
	const short = "Show a daemon's state, cards, keys, queues and clients"
	return f.ask("status", short, func(ctx context.Context, client *client.Client, _ *progress) (proto.Message, string, error) {
		var text strings.Builder
		status, err := client.Status(ctx)
		err = cmp.Or(err, writeDaemonStatus(&text, status))
		return status, text.String(), err
	})
}

func writeDaemonStatus(out io.Writer, status *pb.GetStatusResponse) error {
	size := func(n uint64) string { return bytesize.Format(int64(n)) }
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	own := status.GetDaemon() // which cuzk lacks
	if own != nil {
		fmt.Fprint(w, plain.Sprintf("kiln %s, %s; ", own.GetVersion(), own.GetState()))
	}
	fmt.Fprintf(w, "up %v; %d proofs completed, %d failed; %s pinned of %s\n",
		seconds(status.GetUptimeSeconds()), status.GetTotalProofsCompleted(), status.GetTotalProofsFailed(),
		size(status.GetPinnedMemoryBytes()), size(status.GetPinnedMemoryLimitBytes()))
	if own != nil {
		writeFront(w, own)
	}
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
	if own != nil {
		fmt.Fprintln(w, "\nclient\tconnected\tcalls\topen")
	}
	for _, c := range own.GetClients() {
		fmt.Fprintf(w, "%s\t%v\t%d\t%d\n", plain.Sprintf("%s", c.GetPeer()), seconds(c.GetConnectedSeconds()), c.GetCalls(), c.GetOpenCalls())
	}
	return w.Flush()
}

func writeFront(w io.Writer, own *pb.DaemonStatus) {
	prover := "none is running"
	if own.GetProverPid() != 0 {
		prover = fmt.Sprint("process ", own.GetProverPid())
	}
	fmt.Fprintf(w, "prover: %s; restarts: %d", prover, own.GetRestarts())
	if own.GetRestarts() > 0 {
		fmt.Fprint(w, plain.Sprintf(", the last %v ago: %s", seconds(own.GetLastRestartSecondsAgo()), own.GetLastRestartReason()))
	}
	fmt.Fprintln(w)
	if own.GetFrontVersion() != own.GetVersion() {
		fmt.Fprintln(w, plain.Sprintf("front: kiln %s, until the daemon restarts", own.GetFrontVersion()))
	}
	if own.GetFallback() != "" {
		fmt.Fprintln(w, plain.Sprintf("fallback: %s: %s", own.GetFallback(), cmp.Or(own.GetFallbackFault(), "it can prove")))
	}
}

func seconds(n uint64) time.Duration { return time.Duration(n) * time.Second }
