package cuda

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnOldDriverIsToldTheLeastThatWorks(t *testing.T) {
	require.Regexp(t, `only CUDA 12\.2, .* CUDA 13\.0; install driver 580 or later, or use a build with CUDA 12`, oldDriverError(12020, 13000))
	require.Regexp(t, `only CUDA 11\.4, .* CUDA 12\.9; install driver 525 or later$`, oldDriverError(11040, 12090))
	require.Regexp(t, `; upgrade the driver$`, oldDriverError(13000, 14000))
}
