package vanilla

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/conformance"
)

func referenceC1(t testing.TB) (text []byte, c1 *C1) {
	t.Helper()
	text = conformance.CaseNamed(t, "porep-2KiB-v1_1").File(t)
	c1, err := ReadC1(text)
	require.NoError(t, err)
	return text, c1
}

// rewrite reads a payload and writes it again.
func rewrite(kind fil.Kind, payload []byte) ([]byte, error) {
	switch kind {
	case fil.PoRep:
		c1, err := ReadC1(payload)
		if err != nil {
			return nil, err
		}
		if c1.Proof == nil {
			return c1.Bincode(), nil
		}
		return c1.JSON(*c1.Proof), nil
	case fil.Snap:
		proof, size, err := ReadSnapProof(payload)
		if err != nil {
			return nil, err
		}
		return proof.Bincode(size), nil
	}
	sector, circuit, err := ReadPoStSector(payload)
	if err != nil {
		return nil, err
	}
	return sector.Bincode(circuit.Size), nil
}

func requireSameRewrite(t *testing.T, kind fil.Kind, payload []byte) {
	t.Helper()
	require.Equal(t, kind, KindOf(payload))
	written, err := rewrite(kind, payload)
	require.NoError(t, err)
	require.True(t, bytes.Equal(bytes.TrimSuffix(payload, []byte("\n")), bytes.TrimSuffix(written, []byte("\n"))), "the bytes differ")
}

func TestWritersReproduceTheReference(t *testing.T) {
	for _, c := range conformance.Cases(t) {
		kind, err := fil.ParseKind(c.Type)
		require.NoError(t, err)
		for _, payload := range c.Payloads(t) {
			requireSameRewrite(t, kind, payload)
		}
	}
}

func TestWritersReproduceRealFiles(t *testing.T) {
	for name, kind := range map[string]fil.Kind{"porep-8MiB.c1.bincode": fil.PoRep, "window-post-32GiB.bincode": fil.WindowPoSt} {
		payload, err := os.ReadFile(conformance.RealData(t, name))
		require.NoError(t, err)
		requireSameRewrite(t, kind, payload)
	}
}

// reencode passes JSON through Go's encoder, which sorts keys, after edit has had the
// top object.
func reencode(t *testing.T, text []byte, indent string, edit func(map[string]any)) []byte {
	t.Helper()
	var value map[string]any
	require.NoError(t, json.Unmarshal(text, &value))
	edit(value)
	text, err := json.MarshalIndent(value, "", indent)
	require.NoError(t, err)
	return text
}

func utf16(text []byte, order binary.AppendByteOrder) []byte {
	wide := order.AppendUint16(nil, 0xfeff)
	for _, c := range text {
		wide = order.AppendUint16(wide, uint16(c))
	}
	return wide
}

func replace(text []byte, old, replacement string) []byte {
	return bytes.Replace(text, []byte(old), []byte(replacement), 1)
}

func TestC1AsPeopleHaveIt(t *testing.T) {
	text, want := referenceC1(t)
	wrapped := Wrap(text, 7, want.Size)
	for name, data := range map[string][]byte{
		"bincode":         want.Bincode(),
		"wrapped":         wrapped,
		"wrapped bincode": Wrap(want.Bincode(), 7, want.Size),
		"sorted keys, CRLF": bytes.ReplaceAll(reencode(t, text, "\t", func(map[string]any) {}),
			[]byte("\n"), []byte("\r\n")),
		"extra keys": reencode(t, text, "", func(top map[string]any) {
			top["note"] = []any{`a "quoted\" }`, map[string]any{"seed": -1.5e30, "x": nil}, true}
		}),
		"null variants":   bytes.ReplaceAll(text, []byte(`"Single":`), []byte(`"Sub":null,"Single":`)),
		"escaped key":     replace(text, `"seed"`, `"s\u0065ed"`),
		"floats":          regexp.MustCompile(`(\d)([,\]])`).ReplaceAll(text, []byte("$1.0$2")),
		"byte-order mark": slices.Concat([]byte("\ufeff\n"), text, []byte("\r\n")),
		"UTF-16LE":        utf16(text, binary.LittleEndian),
		"UTF-16BE":        utf16(wrapped, binary.BigEndian),
		"escaped slashes": bytes.ReplaceAll(Wrap(want.Bincode(), 7, want.Size), []byte("/"), []byte(`\/`)),
		"base64 in lines": regexp.MustCompile(`[\w+/]{76}`).ReplaceAll(wrapped, []byte("$0\n")),
		"wrapper by hand": fmt.Appendf(nil, `{"sectorSize": "2 KiB", "sectorNum": "7", "phase1Out": %q}`, base64.RawURLEncoding.EncodeToString(want.Bincode())),
		"wrapper with a C1's keys": fmt.Appendf(nil, `{"Ticket": "AAEC", "Seed": {"Epoch": 5}, "seed": 1, "comm_r": "bagb", "registered_proof": 8, "Phase1Out": %q}`,
			base64.StdEncoding.EncodeToString(text)),
		"task with a C1's keys":      fmt.Appendf(nil, `{"id": 1, "seed": "x", "task": {"comm_d": 1, "c1out": %s, "sector_id": 7}}`, text),
		"bare with a wrapper's keys": replace(text, `"seed"`, `"SectorNum":"s-t01000-7","SectorSize":[],"Sector":1,"sector":2,"task":3,"seed"`),
		"wrapper with no id":         fmt.Appendf(nil, `{"Phase1Out": %q}`, base64.StdEncoding.EncodeToString(text)),
	} {
		got, err := ReadC1(data)
		require.NoError(t, err, name)
		assert.Equal(t, want.Seal, got.Seal, name)
		if got.SectorNumber != nil {
			assert.EqualValues(t, 7, *got.SectorNumber, name)
		}
	}
}

func overwrite(data []byte, offset int, with ...byte) []byte {
	data = slices.Clone(data)
	copy(data[offset:], with)
	return data
}

func TestBadC1NamesTheCause(t *testing.T) {
	text, c1 := referenceC1(t)
	binaryC1, allOnes := c1.Bincode(), bytes.Repeat([]byte{0xff}, 32)
	edited := func(key string, value any) []byte {
		return reencode(t, text, "", func(top map[string]any) { top[key] = value })
	}
	var compressed bytes.Buffer
	require.NoError(t, gzip.NewWriter(&compressed).Close())
	for cause, data := range map[string][]byte{
		"is empty":                           []byte(" \n"),
		"neither JSON nor bincode":           []byte("<html>404</html>"),
		"is compressed":                      compressed.Bytes(),
		"is a JSON array":                    JoinList([][]byte{binaryC1}),
		"not a C1 output":                    []byte(`{"error":"timeout"}`),
		`the key "seed" is missing`:          edited("seed", nil),
		`has the key "seed" twice`:           replace(text, `"ticket"`, `"seed"`),
		"seed: is not an array of 32":        edited("seed", make([]int, 31)),
		"ticket: is not an array of 32":      edited("ticket", make([]int, 33)),
		"ticket[0]: line":                    edited("ticket", []int{256}),
		"comm_r: field element out of range": edited("comm_r", slices.Repeat([]int{255}, 32)),
		"unknown seal proof":                 edited("registered_proof", "StackedDrg1GiBV1"),
		"those of a 2KiB sector":             edited("registered_proof", "StackedDrg32GiBV1_1"),
		"holds no challenge":                 edited("vanilla_proofs", map[string]any{"StackedDrg2KiBV1": [][]int{{}}}),
		"has more than 126 items":            edited("vanilla_proofs", map[string]any{"StackedDrg2KiBV1": slices.Repeat([][]int{{}}, 127)}),
		"nest more than 64 deep":             []byte(`{"x":` + strings.Repeat("[", 1<<20)),
		"follows the end of the JSON":        slices.Concat(text, text),
		"both vanilla_proofs and Phase1Out":  edited("Phase1Out", text),
		"around another wrapper":             Wrap(Wrap(text, 1, c1.Size), 1, c1.Size),
		"has SectorSize 32GiB":               Wrap(text, 1, fil.Size32GiB),
		"no comma after the last item":       []byte(`{"Phase1Out":"e30=", }`),
		"illegal base64":                     []byte(`{"Phase1Out":"a*bc"}`),
		"labeling_proofs[0]: is for node":    replace(text, `"layer_index":1`, `"layer_index":2`),

		"vanilla_proofs[0][0].comm_d_proofs: byte 20: field element out of range": overwrite(binaryC1, 20, allOnes...),
		"byte 8: found 18446744073709551615 where at most 18":                     overwrite(binaryC1, 8, allOnes[:8]...),
		"unknown kind of Merkle proof 3":                                          overwrite(binaryC1, 16, 3),
		"the tree's arity is 2":                                                   overwrite(binaryC1, 132, 5),
		"1 bytes follow the end":                                                  append(slices.Clone(binaryC1), 0),
	} {
		_, err := ReadC1(data)
		assert.ErrorContains(t, err, cause)
	}
}

func TestCutOffInputSaysSo(t *testing.T) {
	text, c1 := referenceC1(t)
	for _, input := range []struct {
		kind fil.Kind
		data []byte
	}{
		{fil.PoRep, text},
		{fil.PoRep, c1.Bincode()},
		{fil.PoRep, Wrap(text, 1, c1.Size)},
		{fil.Snap, conformance.CaseNamed(t, "snap-2KiB").Payloads(t)[0]},
		{fil.WindowPoSt, conformance.CaseNamed(t, "window-post-2KiB-v1-1").Payloads(t)[0]},
	} {
		for end := len(bytes.TrimSpace(input.data)) - 1; end > 8; end -= 1 + (len(input.data)-end)/40 {
			_, err := rewrite(input.kind, input.data[:end])
			require.ErrorIs(t, err, errCutOff, "%v cut at %d", input.kind, end)
		}
	}
}

func TestReadList(t *testing.T) {
	c := conformance.CaseNamed(t, "window-post-2KiB-v1_1-3")
	want := c.Payloads(t)
	for _, file := range [][]byte{c.File(t), JoinList(want), utf16(c.File(t), binary.LittleEndian)} {
		got, _, err := ReadList(file)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	// These sector numbers start like a list, a byte-order mark and gzip.
	for _, number := range []uint64{'[', 0xfeff, 0xbfbbef, 0x088b1f} {
		raw := overwrite(want[0], 0, binary.LittleEndian.AppendUint64(nil, number)...)
		got, _, err := ReadList(raw)
		require.NoError(t, err)
		assert.Equal(t, [][]byte{raw}, got)
	}
	_, _, err := ReadList([]byte("[" + strings.Repeat(`"",`, MaxProofs) + `""]`))
	require.ErrorContains(t, err, "more than 131072 items")
	_, _, err = ReadList([]byte(`["AAAA", 7]`))
	require.ErrorContains(t, err, "[1]: line 1, byte 9: expected a string")
}

func TestUTF8IsNotCopied(t *testing.T) {
	data, _ := referenceC1(t)
	text, err := jsonText(data)
	require.NoError(t, err)
	assert.Same(t, &data[0], &text[0])
}

// fuzzReader checks that what a reader accepts can be written and read again unchanged.
func fuzzReader(f *testing.F, kind fil.Kind, seeds ...[]byte) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		KindOf(data)
		if once, err := rewrite(kind, data); err == nil {
			twice, err := rewrite(kind, once)
			require.NoError(t, err)
			require.Equal(t, once, twice)
		}
	})
}

func FuzzC1(f *testing.F) {
	text, c1 := referenceC1(f)
	fuzzReader(f, fil.PoRep, text, c1.Bincode(), Wrap(c1.Bincode(), 1, c1.Size), text[:600],
		[]byte(`{"SectorNum":1.0,"x":[{"a":"\""},null,-1e3],"Phase1Out":"e30=","SectorSize":"2KiB"}`))
}

func FuzzPoStSector(f *testing.F) {
	fuzzReader(f, fil.WindowPoSt, conformance.CaseNamed(f, "window-post-2KiB-v1-1").Payloads(f)...)
}

func FuzzSnapProof(f *testing.F) {
	fuzzReader(f, fil.Snap, conformance.CaseNamed(f, "snap-2KiB").Payloads(f)...)
}

func FuzzReadList(f *testing.F) {
	f.Add([]byte(`["AAAA", "_-8", "a\/b=", [1, 2], null]`))
	f.Add([]byte(`{"task": {"vannilla_proofs": [[1]], "miner_id": 1}, "Snap": null}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if proofs, _, err := ReadList(data); err == nil {
			again, _, err := ReadList(JoinList(proofs))
			require.NoError(t, err)
			require.True(t, slices.EqualFunc(proofs, again, bytes.Equal))
		}
	})
}

func TestReadingChallengesAheadChangesNoResult(t *testing.T) {
	_, c1 := referenceC1(t)
	c1.Partitions = slices.Repeat(c1.Partitions, 3)
	const opening = `{"comm_d_proofs"`
	text := c1.JSON(*c1.Proof)
	ahead := (&scanner{data: text}).challengesAhead()
	require.Len(t, ahead, 3*len(c1.Partitions[0]))
	for _, p := range ahead {
		require.Positive(t, p.end)
	}

	last := bytes.LastIndex(text, []byte(opening))
	for name, text := range map[string][]byte{
		"sound":                text,
		"a bad last challenge": slices.Concat(text[:last], replace(text[last:], `"leaf":[`, `"leaf":[1,`)),
		"a decoy":              replace(text, `"c_x":`, `"unknown":`+opening+`:0},"c_x":`),
	} {
		got, err := ReadC1(text)
		// The same length, but no challenge begins as expected.
		want, wantErr := ReadC1(bytes.ReplaceAll(text, []byte(opening), []byte(`{"Comm_d_proofs"`)))
		require.Equal(t, name == "a bad last challenge", err != nil, name)
		require.Equal(t, fmt.Sprint(wantErr), fmt.Sprint(err), name)
		require.Equal(t, want, got, name)
	}
}
