package intake

import (
	"crypto/sha256"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestADigestCoversEveryPieceOfAMessage(t *testing.T) {
	message := make([]byte, 2<<20+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(message)
	for _, length := range []int{0, 1, 1 << 20, len(message)} {
		require.Equal(t, sha256.Sum256(message[:length]), digestOf(message[:length]), length)
	}
}
