package daemon_test

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/kilnzk/kiln/daemon"
)

// This example starts a daemon on the CPU with an empty key folder, and stops it once it is ready.
// A real one is given a ConfigFile, and a context that ends on SIGTERM.
func ExampleRun() {
	dir, err := os.MkdirTemp("", "kiln")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer os.RemoveAll(dir)

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	err = daemon.Run(ctx, daemon.Options{
		Settings: map[string]string{
			"daemon.listen":   "unix://" + dir + "/kiln.sock",
			"srs.param_cache": dir,
			"gpus.backend":    "cpu",
		},
		Log: io.Discard,
		Ready: func() {
			fmt.Println("ready")
			stop()
		},
	})
	fmt.Println("stopped with error:", err)
	// Output:
	// ready
	// stopped with error: <nil>
}
