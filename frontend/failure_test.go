package frontend_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bn254/fr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/frontend"
)

// A failing front end is the example's, but calls fail in one of its methods.
type failing struct {
	*statement
	method string
	fail   func()
}

func (f failing) enter(method string) {
	if method == f.method {
		f.fail()
	}
}

func (f failing) Open(ctx context.Context, options frontend.OpenOptions) (*frontend.Key, error) {
	f.enter("Open")
	return f.statement.Open(ctx, options)
}

func (f failing) Assign(ctx context.Context, key *frontend.Key, partition int, buf []byte, threads int) (frontend.Witness, error) {
	f.enter("Assign")
	_, err := f.statement.Assign(ctx, key, partition, buf, threads)
	return f, err
}

func (f failing) Finish(sums [][]byte) ([]byte, error) {
	f.enter("Finish")
	return f.statement.Finish(sums)
}

func (f failing) Check(ctx context.Context) error {
	f.enter("Check")
	return f.statement.Check(ctx)
}

func TestAFrontEndThatPanicsOrExitsFailsOnlyItsJob(t *testing.T) {
	e, err := engine.New(t.Context(), engine.Config{Backend: engine.CPU})
	require.NoError(t, err)
	defer e.Close()
	keys, job := setUp(), engine.Job{Key: engine.Key{Name: "cube"}}
	wrong := &statement{keys, fr.NewElement(3), fr.NewElement(28)}
	for _, c := range []struct {
		method string
		class  error
	}{{"Open", engine.ErrBadKey}, {"Assign", engine.ErrBadInput}, {"Finish", engine.ErrBadInput}, {"Check", engine.ErrBadInput}} {
		for _, fail := range []func(){runtime.Goexit, func() { panic("oh") }} {
			_, _, err := e.ProveWith(t.Context(), job, failing{wrong, c.method, fail})
			assert.ErrorIs(t, err, c.class, c.method)
		}
	}
	_, _, err = e.ProveWith(t.Context(), job, failing{statement: &statement{keys, fr.NewElement(3), fr.NewElement(27)}})
	assert.NoError(t, err)
}
