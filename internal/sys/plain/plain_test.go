package plain

import (
	"errors"
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		"clé \"密钥\"\t\\ \ufffd": "clé \"密钥\"\t\\ \ufffd",
		"\x1b[2J\r\n\x7f":       `\x1b[2J\r\n\x7f`,
		"\u009b\u202e\x9b":      `\u009b\u202e\x9b`,
	} {
		assert.Equal(t, want, Text(text))
		assert.Equal(t, want, Text(want))
	}
}

func TestOnlyTheLineEndsOfAJoinOrAFormatStay(t *testing.T) {
	joined := errors.Join(errors.New("a\nb"), fmt.Errorf("%w: %w", errors.ErrUnsupported, errors.New("c\n")))
	assert.Equal(t, "x\\n: a\\nb\nunsupported operation: c\\n; y", Error(fmt.Errorf("x\n: %w; y", joined)))
	assert.Equal(t, "a\\n\n7", Sprintf("%s\n%d", "a\n", 7))
}

func TestAShellReadsAWordBack(t *testing.T) {
	assert.Equal(t, "/data/zk-1", ShellWord("/data/zk-1"))
	for _, text := range []string{"", "my keys", "it's", "$HOME`true`;*", "~"} {
		out, err := exec.CommandContext(t.Context(), "sh", "-c", "printf '<%s>' "+ShellWord(text)).Output()
		require.NoError(t, err)
		assert.Equal(t, "<"+text+">", string(out))
	}
}
