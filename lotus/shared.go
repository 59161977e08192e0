package lotus

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/kilnzk/kiln/daemon/client"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
)

// Shared returns this process's one adapter, which is never closed.
//
// $KILN_PROVER is a daemon's address, or "local" for this process's cards. The default is the
// daemon's default socket. On a private chain, KILN_ALLOW_UNPUBLISHED_KEYS=1 admits development keys.
func Shared() (*Adapter, error) { return shared() }

var shared = sync.OnceValues(func() (*Adapter, error) {
	api, err := open(os.Getenv("KILN_PROVER"), os.Getenv("KILN_ALLOW_UNPUBLISHED_KEYS") == "1")
	if err != nil {
		return nil, fmt.Errorf("opening kiln, as KILN_PROVER=%q says: %w", os.Getenv("KILN_PROVER"), err)
	}
	return New(api), nil
})

func open(where string, allowUnpublished bool) (filecoin.API, error) {
	if where != "local" {
		return client.New(client.Config{Address: where, AllowUnpublishedKeys: allowUnpublished, Logger: newLogger()})
	}
	return filecoin.New(context.Background(), filecoin.Config{
		AllowUnpublishedKeys: allowUnpublished,
		Engine:               engine.Config{Backend: engine.CUDA, Logger: newLogger()},
	})
}

// ProvesInProcess reports whether this process needs the proving keys.
func (a *Adapter) ProvesInProcess() bool {
	_, local := a.api.(*filecoin.Prover)
	return local
}
