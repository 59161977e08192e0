package daemon

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/daemon/internal/intake"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/trace/timeline"
)

func TestAStalledLogStopsNeitherJobsNorProbesNorTheExit(t *testing.T) {
	d := startFake(t, nil)
	d.logged.mu.Lock()
	defer d.logged.mu.Unlock()
	close(d.fake.finish)
	for d.snapshot().Counters.DroppedLogLines == 0 {
		req := request(fil.WinningPoSt, strings.Repeat("\x00", intake.MaxRequestID), nil) // which makes long lines
		result, err := d.goProve(t.Context(), req)()
		require.NoError(t, err)
		require.Equal(t, fakeProof(req), result.GetProof())
	}
	d.assertHealth(t, serving, http.StatusOK)
	_, metrics := d.get(t, "/metrics")
	assert.Regexp(t, `\nkiln_log_lines_dropped_total [1-9]`, metrics)
	d.shutDown()
	assert.NoError(t, d.wait())
}

func TestEitherFormatOfLogHoldsTheTimeline(t *testing.T) {
	for _, format := range []string{"text", "json"} {
		d := startFake(t, map[string]string{"logging.format": format})
		close(d.fake.finish)
		id := d.mustSubmit(t, request(fil.WindowPoSt, "TIMELINE,0,KILN,-,version=2,", nil))
		d.await(t, id)
		d.waitForLog(t, "SYNTHESIS")
		for line := range strings.Lines(d.output()) {
			assert.Equal(t, format == "json", json.Valid([]byte(line)), line)
		}
		read, err := timeline.Read(strings.NewReader(d.output()))
		require.NoError(t, err)
		assert.Empty(t, read.Notes)
		require.Len(t, read.Spans, 1)
		assert.Equal(t, id+"_TIMELINE,0,KILN,-,version=2,", read.Spans[0].Job)
	}
}
