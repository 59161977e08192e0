package snark

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestBlameKeyNamesWhatIsAtFault(t *testing.T) {
	cut := errors.New("cut off")
	for _, c := range []struct {
		name  string
		cause error
		want  string
	}{
		{"a.params", cut, "bad proving key a.params: cut off"},
		{"a.vk", cut, "bad verifying key a.vk: cut off"},
		{"a.srs", cut, "bad SRS a.srs: cut off"},
		{"a.vk", &fs.PathError{Op: "open", Path: "a.vk", Err: cut}, "bad verifying key a.vk: cut off"},
		{"a.vk", &fs.PathError{Op: "open", Path: "b", Err: cut}, "bad verifying key a.vk: open b: cut off"},
		{"a.vk", fmt.Errorf("%w; mend it", &fs.PathError{Op: "read", Path: "a.vk", Err: cut}), "bad verifying key a.vk: read a.vk: cut off; mend it"},
	} {
		err := BlameKey(c.name, c.cause)
		assert.EqualError(t, err, c.want)
		assert.ErrorIs(t, err, ErrBadKey, c.want)
		assert.ErrorIs(t, err, cut, c.want)
	}
	assert.NotErrorIs(t, BlameKey("a.srs", syscall.ENOMEM), ErrBadKey)
}
