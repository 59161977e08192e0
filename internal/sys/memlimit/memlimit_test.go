package memlimit

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

func TestLowest(t *testing.T) {
	ram := Limit{128 * bytesize.GiB, "RAM"}
	for name, test := range map[string]struct {
		cgroup string
		files  map[string]string
		want   Limit
	}{
		"no cgroups":   {want: ram},
		"v2 unlimited": {"0::/a\n", map[string]string{"a/memory.max": "max\n"}, ram},
		"v2 above RAM": {"0::/a\n", map[string]string{"a/memory.max": "999999999999\n"}, ram},
		"v2 limit on an ancestor": {
			"0::/a/b/c\n", map[string]string{"a/b/c/memory.max": "3000\n", "a/memory.max": "2000\n"}, Limit{2000, "cgroup v2"},
		},
		"v2 in a container": {"0::/../host/path\n", map[string]string{"memory.max": "1000\n"}, Limit{1000, "cgroup v2"}},
		"v1 unlimited": {
			"4:memory:/a\n", map[string]string{"memory/a/memory.limit_in_bytes": "9223372036854771712\n"}, ram,
		},
		"v1 in a container, beside v2": {
			"5:cpu:/x\n4:blkio,memory:/docker/id\n0::/\n",
			map[string]string{"memory/memory.limit_in_bytes": "4000\n", "memory/x/memory.limit_in_bytes": "1\n"},
			Limit{4000, "cgroup v1"},
		},
	} {
		root := fstest.MapFS{
			"proc/meminfo":     {Data: []byte("MemTotal:       134217728 kB\nMemFree: 1 kB\n")},
			"proc/self/cgroup": {Data: []byte(test.cgroup)},
		}
		for file, text := range test.files {
			root["sys/fs/cgroup/"+file] = &fstest.MapFile{Data: []byte(text)}
		}
		got, err := lowest(root)
		require.NoError(t, err, name)
		assert.Equal(t, test.want, got, name)
	}

	_, err := lowest(fstest.MapFS{})
	assert.ErrorContains(t, err, "MemTotal")
}

func TestBudgetLeavesAMargin(t *testing.T) {
	assert.EqualValues(t, 7*bytesize.GiB, Limit{Bytes: 8 * bytesize.GiB}.Budget())
	assert.EqualValues(t, 123*bytesize.GiB, Limit{Bytes: 128 * bytesize.GiB}.Budget())
}
