package vanilla

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCompactArraysAreReadAsAnyOther(t *testing.T) {
	const alphabet = "0123456789,,]] /:.-e\"\xb0\x00"
	rng, accepted := rand.New(rand.NewPCG(1, 1)), 0
	for i := range 20000 {
		var want, got [32]byte
		for j := range want {
			want[j] = byte(rng.Uint32()) >> rng.IntN(1+i%8)
		}
		text, err := json.Marshal(want)
		require.NoError(t, err)
		edits := i % 3
		for range edits {
			at := rng.IntN(len(text))
			text = slices.Replace(text, at, at+rng.IntN(2), []byte{alphabet[rng.IntN(len(alphabet))]}[:rng.IntN(2)]...)
		}
		fast := &scanner{data: slices.Concat(text, bytes.Repeat([]byte("1"), 100))}
		if !fast.compactBytes32(&got) {
			require.NotZero(t, edits, "%s", text)
			continue
		}
		accepted += edits
		spaced := &scanner{data: bytes.ReplaceAll(fast.data[:fast.pos], []byte(","), []byte(", "))}
		require.NoError(t, spaced.bytes32(&want), "%s", text)
		require.Equal(t, want, got, "%s", text)
		require.NoError(t, spaced.end())
	}
	require.NotZero(t, accepted)
}

func TestLongBase64IsReadAsShort(t *testing.T) {
	random := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	for extra := range 3 {
		data := random[extra:]
		text := base64.StdEncoding.EncodeToString(data)
		_, fast := decodeOnAllCores(bytes.TrimRight([]byte(text), "="))
		require.True(t, fast)
		forms := []string{text, base64.RawURLEncoding.EncodeToString(data), text[:4] + "\r\n\r\n" + text[4:]}
		for _, at := range []int{1 << 20, len(text) - 9} {
			forms = append(forms, text[:at]+"\n"+text[at:], text[:at]+"\r\n"+text[at:])
		}
		for i, form := range forms {
			got, err := (&scanner{data: []byte(`"` + form + `"`)}).base64()
			require.NoError(t, err)
			require.True(t, bytes.Equal(data, got), "form %d", i)
		}
		_, err := (&scanner{data: fmt.Appendf(nil, `"%s*%s"`, text[:2<<20], text[2<<20+1:])}).base64()
		require.ErrorContains(t, err, fmt.Sprint("at input byte ", 2<<20))
	}
}
