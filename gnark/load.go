package gnark

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"os"
	"runtime/debug"
	"sync"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/constraint"

	"github.com/kilnzk/kiln/engine"
)

// Files are the paths of a circuit's files, as gnark writes them.
type Files struct {
	Curve ecc.ID
	// System is read by [ReadSystem].
	System string
	// ProvingKey is from WriteDump, which is by far the fastest to read, or from WriteTo or WriteRawTo.
	ProvingKey   string
	VerifyingKey string
}

// Load is NewProver for a process that has just started. It reads the three files and calls start side by
// side, compiles the system meanwhile, and drops the parts of the proving key that kiln does not use.
//
// start returns the engine, which the caller closes whatever Load returns. With sync.OnceValues, one engine
// serves several circuits. The errors are start's and NewProver's.
func Load(start func() (*engine.Engine, error), name string, files Files) (*Prover, error) {
	if err := checkCurve(files.Curve); err != nil {
		return nil, fmt.Errorf("circuit %s: %w: %w", name, engine.ErrBadInput, err)
	}
	c, pk, vk := new(circuit), groth16.NewProvingKey(files.Curve), groth16.NewVerifyingKey(files.Curve)
	var systemErr, provingErr, verifyingErr error
	var reads sync.WaitGroup
	reads.Go(func() { systemErr = readFile(files.System, engine.ErrBadInput, c.readAndCompile(files.Curve)) })
	reads.Go(func() {
		provingErr = readFile(files.ProvingKey, engine.ErrBadKey, func(r *bufio.Reader) error { return readProvingKey(pk, r) })
	})
	reads.Go(func() {
		verifyingErr = readFile(files.VerifyingKey, engine.ErrBadKey, func(r *bufio.Reader) error {
			_, err := vk.ReadFrom(r)
			return err
		})
	})
	e, err := start()
	if reads.Wait(); err != nil {
		return nil, err
	}
	if err := cmp.Or(systemErr, provingErr, verifyingErr); err != nil {
		return nil, fmt.Errorf("circuit %s: %w", name, err)
	}
	c.curve.trim(pk)
	go func() { // The readers' and the compiler's garbage is larger than what stays.
		<-c.compiled.done
		debug.FreeOSMemory()
	}()
	return c.newProver(e, name, pk, vk)
}

func (c *circuit) readAndCompile(curve ecc.ID) func(*bufio.Reader) error {
	return func(r *bufio.Reader) (err error) {
		var ccs constraint.ConstraintSystem
		if ccs, err = ReadSystem(curve, r); err == nil {
			err = c.setSystem(ccs)
		}
		if err == nil {
			c.compiled = startCompiling(c)
		}
		return err
	}
}

func readFile(path string, kind error, read func(*bufio.Reader) error) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%w: reading %s: %w", kind, path, err)
		}
	}()
	defer catch(&err, "the file is damaged: gnark's reader")
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return read(bufio.NewReaderSize(file, 1<<20))
}

func readProvingKey(pk groth16.ProvingKey, r *bufio.Reader) error {
	const dumpMarker = 0xdeadbeef
	start, err := r.Peek(8)
	if err == nil && binary.NativeEndian.Uint64(start) == dumpMarker {
		return pk.ReadDump(r)
	}
	_, err = pk.ReadFrom(r)
	return err
}
