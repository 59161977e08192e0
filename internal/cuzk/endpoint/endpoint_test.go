package endpoint

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]Address{
		"unix:///tmp/a.sock":      {"unix", "/tmp/a.sock"},
		"unix:/tmp/a.sock":        {"unix", "/tmp/a.sock"},
		"unix:a.sock":             {"unix", "a.sock"},
		"/tmp/a.sock":             {"unix", "/tmp/a.sock"},
		"0.0.0.0:7000":            {"tcp", "0.0.0.0:7000"},
		" http://localhost:7000/": {"tcp", "localhost:7000"},
		"tcp://[::1]:0":           {"tcp", "[::1]:0"},
	} {
		got, err := Parse(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		again, err := Parse(got.String())
		require.NoError(t, err)
		assert.Equal(t, want, again)
	}
	for _, text := range []string{"", "7000", "host", "host:http", "host:65536", "ftp://host:1", "unix://", "unix:@abstract", "/" + strings.Repeat("a", maxSocketPath)} {
		_, err := Parse(text)
		assert.Error(t, err, text)
	}
}
