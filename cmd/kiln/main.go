// Command kiln makes and checks Filecoin's Groth16 proofs, on NVIDIA cards or on
// the CPU. Results go to standard output and progress to standard error. The exit
// status is 0 when done, 1 when the work failed or the input is invalid, and 2
// for wrong usage.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/internal/sys/relay"
)

const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

func main() {
	// The first signal ends the command's context; a second ends the process.
	stoppers := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		stoppers = append(stoppers, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), stoppers...)
	signal.Ignore(syscall.SIGPIPE) // a reader that has gone makes a write fail, and no more
	context.AfterFunc(ctx, stop)
	redirectGRPCLog()
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// run carries out a command line and returns its exit status.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	root.SetOut(stdout)
	root.SetErr(stderr)
	started := false
	prepare(root, &started)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}
	if _, logged := errors.AsType[loggedError](err); logged {
		return exitFailed
	}
	lastWords := relay.NewWriter(stderr) // a reader that has stalled must not prevent the exit
	defer lastWords.Settle()
	stderr = lastWords
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	fmt.Fprintf(stderr, "kiln: %s\n", errorText(err, started))
	if _, usage := errors.AsType[usageError](err); usage || !started {
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailed
}

// prepare makes every command set started when its own work begins, since all
// errors before that are about the command line. It also makes stray arguments
// and missing subcommands errors, which cobra lets pass.
func prepare(cmd *cobra.Command, started *bool) {
	work := cmd.RunE
	if work == nil {
		work = needSubcommand
	} else if cmd.Args == nil {
		cmd.Args = onlyFlags
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		*started = true
		return work(cmd, args)
	}
	for _, sub := range cmd.Commands() {
		prepare(sub, started)
	}
}

func onlyFlags(cmd *cobra.Command, args []string) error {
	if len(args) == 0 || cmd.HasSubCommands() {
		return cobra.NoArgs(cmd, args)
	}
	return fmt.Errorf("%q follows no flag, and %q takes only flags", args[0], cmd.CommandPath())
}

func needSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return usagef("unknown command %q for %q", args[0], cmd.CommandPath())
	}
	cmd.PrintErrln(cmd.UsageString())
	return usagef("a command is needed")
}

// A usageError is a mistake on the command line.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// usagef returns an error that gives exit status 2.
func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }
