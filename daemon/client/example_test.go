package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/kilnzk/kiln/daemon/client"
)

// A node asks at its start whether the daemon can prove, since a proving call would wait for one
// that is absent, as this one is. It then makes the calls of package filecoin's example on the client.
func Example() {
	prover, err := client.New(client.Config{Address: "unix:///nonexistent/kiln.sock"})
	if err != nil {
		log.Fatal(err)
	}
	defer prover.Close()

	if err := prover.Ready(context.Background()); errors.Is(err, client.ErrUnavailable) {
		fmt.Println("the daemon cannot prove yet")
	}
	// Output: the daemon cannot prove yet
}
