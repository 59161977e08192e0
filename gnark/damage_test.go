package gnark

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/constraint"
	blscs "github.com/consensys/gnark/constraint/bls12-381"
	"github.com/consensys/gnark/frontend"
	"github.com/consensys/gnark/std/lookup/logderivlookup"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
)

// varied has each of gnark's usual blueprints, a commitment and a log, in few constraints.
var varied = fixed([]any{7}, []any{7, 1}, func(api frontend.API, public, secret []frontend.Variable) {
	table := logderivlookup.New(api)
	table.Insert(api.Mul(secret[0], secret[0]))
	table.Insert(secret[0])
	api.AssertIsEqual(table.Lookup(secret[1])[0], public[0])
	api.Println(secret[1])
})

func contentOf(t *testing.T, write func(io.Writer) (int64, error)) []byte {
	var content bytes.Buffer
	_, err := write(&content)
	require.NoError(t, err)
	return content.Bytes()
}

// gnark's reader decodes on goroutines of its own, where a panic ends the process, and believes every length.
func TestNoFlippedBitOfASystemEndsTheProcess(t *testing.T) {
	// This has enough instructions on a level for the packed form of their numbers.
	wide := compile(t, ecc.BLS12_381, fixed(nil, []any{3}, func(api frontend.API, _, secret []frontend.Variable) {
		for range 260 {
			api.Mul(secret[0], secret[0])
		}
	}))
	random := rand.New(rand.NewPCG(1, 2))
	for _, f := range []*fixture{compile(t, ecc.BLS12_381, varied), wide} {
		content, refused := contentOf(t, f.ccs.WriteTo), 0
		for at := binary.Size(systemHeader{}); at < 400; at++ {
			damaged := bytes.Clone(content)
			damaged[at] ^= 1 << random.IntN(8)
			ccs, err := ReadSystem(f.curve, bytes.NewReader(damaged))
			if c := new(circuit); err != nil {
				refused++
			} else if assert.NoError(t, c.setSystem(ccs)) {
				<-startCompiling(c).done
				assert.NotNil(t, c.matrices(), "byte %d", at)
			}
		}
		assert.Greater(t, refused, 200)
	}
}

// Each of these is written and decoded without an error.
func TestLoadBlamesASystemThatContradictsItself(t *testing.T) {
	f, e := setUp(t, ecc.BLS12_381, varied), newEngine(t, engine.Config{})
	files, content := Files{f.curve, "", save(t, f.pk.WriteRawTo), save(t, f.vk.WriteTo)}, contentOf(t, f.ccs.WriteTo)
	for name, damage := range map[string]func(*blscs.R1CS){
		"a blueprint":          func(s *blscs.R1CS) { s.Instructions[0].BlueprintID = 99 },
		"a row":                func(s *blscs.R1CS) { s.Instructions[0].ConstraintOffset = 1 << 20 },
		"a coefficient's id":   func(s *blscs.R1CS) { s.CallData[4] = 1 << 20 },
		"a wire's id":          func(s *blscs.R1CS) { s.CallData[5] = 1 << 20 },
		"an unsolved wire":     func(s *blscs.R1CS) { s.CallData[5] = 6 },
		"the levels":           func(s *blscs.R1CS) { s.Levels[0], s.Levels[1] = s.Levels[1], s.Levels[0] },
		"the wires":            func(s *blscs.R1CS) { s.NbInternalVariables = -5 },
		"the constraints":      func(s *blscs.R1CS) { s.NbConstraints-- },
		"a usual coefficient":  func(s *blscs.R1CS) { s.Coefficients[constraint.CoeffIdOne][0]++ },
		"an unreduced one":     func(s *blscs.R1CS) { s.Coefficients = append(s.Coefficients, [4]uint64{3: 1 << 63}) },
		"a committed wire":     func(s *blscs.R1CS) { s.CommitmentInfo.(constraint.Groth16Commitments)[0].PrivateCommitted[0] = 1 << 20 },
		"a commitment's count": func(s *blscs.R1CS) { s.CommitmentInfo.(constraint.Groth16Commitments)[0].NbPublicCommitted = -1 },
		"a printed wire":       func(s *blscs.R1CS) { s.Logs[0].ToResolve[0][0].VID = 1 << 20 },
		"a message for errors": func(s *blscs.R1CS) { s.MDebug = map[int]int{0: 1 << 20} },
	} {
		ccs, err := ReadSystem(f.curve, bytes.NewReader(content))
		require.NoError(t, err)
		damage(ccs.(*blscs.R1CS))
		files.System = save(t, ccs.WriteTo)
		t.Run(name, func(t *testing.T) {
			_, err = Load(started(e), name, files)
			assertKind(t, err, engine.ErrBadInput, files.System+": the constraint system is damaged")
		})
	}
}

// gnark would allocate for the length, and running out of memory is no panic that can be recovered.
func TestLoadBelievesNoLengthInAKey(t *testing.T) {
	onBothCurves(t, func(t *testing.T, curve ecc.ID) {
		f, e := setUp(t, curve, committing(1)), newEngine(t, engine.Config{})
		files := Files{curve, save(t, f.ccs.WriteTo), save(t, f.pk.WriteTo), save(t, f.vk.WriteTo)}
		dump := func(w io.Writer) (int64, error) { return 0, f.pk.WriteDump(w) }
		for _, c := range []struct {
			path  *string
			write func(io.Writer) (int64, error)
			// A length follows or precedes zeros, whose byte at this distance counts 2^24 or more.
			zeros  string
			offset int
		}{
			{&files.ProvingKey, f.pk.WriteTo, "\x00\x00\x00", 0}, {&files.ProvingKey, f.pk.WriteRawTo, "\x00\x00\x00", 0},
			{&files.ProvingKey, dump, "\x00\x00\x00\x00\x00\x00\x00", 3}, {&files.VerifyingKey, f.vk.WriteTo, "\x00\x00\x00", 0},
		} {
			content, refused := contentOf(t, c.write), 0
			for at := 0; bytes.Contains(content[at:], []byte(c.zeros)); at += len(c.zeros) {
				at += bytes.Index(content[at:], []byte(c.zeros))
				damaged := bytes.Clone(content)
				damaged[at+c.offset] = 0xf0
				require.NoError(t, os.WriteFile(*c.path, damaged, 0o600))
				if _, err := Load(started(e), "damaged", files); err != nil { // Some zeros are of no length.
					assertKind(t, err, engine.ErrBadKey, "")
					refused++
				}
			}
			assert.GreaterOrEqual(t, refused, 4)
			require.NoError(t, os.WriteFile(*c.path, content, 0o600))
		}
	})
}
