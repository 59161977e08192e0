package memlimit

import (
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

func TestLowest(t *testing.T) {
	ram := Limit{128 * bytesize.GiB, "RAM"}
	for name, c := range map[string]struct {
		cgroup uint64
		err    error
		want   Limit
	}{
		"no cgroups": {0, memlimit.ErrNoCgroup, ram},
		"unlimited":  {0, memlimit.ErrNoLimit, ram},
		"above RAM":  {1 << 63, nil, ram},
		"below RAM":  {2000, nil, Limit{2000, "the cgroup"}},
	} {
		got, err := lowest([]byte("MemTotal:       134217728 kB\nMemFree: 1 kB\n"), func() (uint64, error) { return c.cgroup, c.err })
		require.NoError(t, err, name)
		assert.Equal(t, c.want, got, name)
	}

	_, err := lowest(nil, memlimit.FromCgroup)
	assert.ErrorContains(t, err, "MemTotal")
}

func TestBudgetLeavesAMargin(t *testing.T) {
	assert.EqualValues(t, 7*bytesize.GiB, Limit{Bytes: 8 * bytesize.GiB}.Budget())
	assert.EqualValues(t, 123*bytesize.GiB, Limit{Bytes: 128 * bytesize.GiB}.Budget())
}

func TestThePageCacheHasWhatProgramsAndTheCgroupLeave(t *testing.T) {
	const meminfo = "MemTotal:       134217728 kB\nMemFree:            1024 kB\nMemAvailable:   16777216 kB\nBuffers: 1 kB\n"
	for limit, want := range map[uint64]int64{0: 16, 1 << 63: 16, 64 << 30: 16, 8 << 30: 6, 1 << 30: 0} {
		assert.Equal(t, want*bytesize.GiB, pageCache(meminfo, 2*bytesize.GiB, func() (uint64, error) { return limit, nil }), limit)
	}
	assert.Greater(t, pageCache("", 0, memlimit.FromCgroup), int64(1<<50))

	host, err := Host()
	require.NoError(t, err)
	assert.Positive(t, PageCache())
	assert.Less(t, PageCache(), host.Bytes)
}
