package bench

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSeconds(t *testing.T) {
	for s, want := range map[float64]string{
		0: "0 s", 17e-6: "17 µs", 0.0009996: "1.00 ms", 0.1234: "123 ms", 0.9996: "1.00 s", 9.996: "10.0 s", 37.74: "37.7 s", 4321: "4321 s",
	} {
		assert.Equal(t, want, seconds(s))
	}
}

func TestPercentilesAreByNearestRank(t *testing.T) {
	times := make([]float64, 200)
	for i := range times {
		times[i] = float64(200 - i)
	}
	assert.Equal(t, distribution{Count: 200, Min: 1, Mean: 100.5, P50: 100, P90: 180, P99: 198, Max: 200},
		distributionOf(times, func(s float64) float64 { return s }))
}

func TestTimelineOfCuzk(t *testing.T) {
	report, err := Timeline(strings.NewReader(`
TIMELINE,0,SYNTH_START,a,partition=0
TIMELINE,30000,SYNTH_END,a,partition=0,synth_ms=30000
TIMELINE,30000,GPU_START,a,worker=0,partition=0
TIMELINE,30000,SYNTH_START,b` + "\a" + `,partition=0
TIMELINE,33000,GPU_END,a,worker=0,partition=0,gpu_ms=3000
TIMELINE,60000,SYNTH_END,b` + "\a" + `,partition=0,synth_ms=30000
TIMELINE,60000,GPU_START,b` + "\a" + `,worker=0,partition=0
TIMELINE,63000,GPU_END,b` + "\a" + `,worker=0,partition=0,gpu_ms=3000
`))
	require.NoError(t, err)
	out := text(t, report)
	assert.Contains(t, out, "30.0 s a proof")
	assert.Regexp(t, `GPU stage occupied +10.0%\n +bottleneck +synthesis`, out)
	assert.Regexp(t, `33.000 s +27.0 s +0 +synthesis +b\\a / 0`, out)
}
