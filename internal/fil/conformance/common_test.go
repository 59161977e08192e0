package conformance_test

import (
	"os"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/conformance"
)

// long skips a test unless the long checks were asked for.
func long(t *testing.T, why string) {
	t.Helper()
	if os.Getenv("KILN_CONFORMANCE") == "" {
		t.Skipf("%s: run `make conformance`, or set KILN_CONFORMANCE=1", why)
	}
}

func parseCircuit(t *testing.T, kind, size string) fil.Circuit {
	t.Helper()
	id, err := fil.ParseCircuit(kind + "-" + size)
	require.NoError(t, err)
	return id
}

func element(t *testing.T, v conformance.Value) fr.Element {
	t.Helper()
	x, err := fil.Element((*[32]byte)(&v))
	require.NoError(t, err)
	return x
}
