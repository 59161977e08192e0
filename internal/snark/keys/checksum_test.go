package keys

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPartsInAnyOrderGiveTheWholeChecksum(t *testing.T) {
	const start = 160
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	for range 50 {
		data := make([]byte, 1+random.IntN(1<<18))
		_, _ = source.Read(data)
		cuts := []int{0, len(data)}
		for range random.IntN(9) {
			cuts = append(cuts, random.IntN(len(data)))
		}
		slices.Sort(cuts)
		scattered, whole := scatteredChecksum{end: start + int64(len(data))}, newChecksum()
		for _, i := range random.Perm(len(cuts) - 1) {
			scattered.add(data[cuts[i]:cuts[i+1]], start+int64(cuts[i]))
		}
		whole.Write(data)
		require.Equal(t, whole.Sum32(), scattered.sum)
	}
}
