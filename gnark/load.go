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
		provingErr = readFile(files.ProvingKey, engine.ErrBadKey, func(file *os.File) error { return readProvingKey(pk, file) })
	})
	reads.Go(func() {
		verifyingErr = readFile(files.VerifyingKey, engine.ErrBadKey, func(file *os.File) error { return readVerifyingKey(vk, file) })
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

func (c *circuit) readAndCompile(curve ecc.ID) func(*os.File) error {
	return func(file *os.File) (err error) {
		var ccs constraint.ConstraintSystem
		if ccs, err = ReadSystem(curve, file); err == nil {
			err = c.setSystem(ccs)
		}
		if err == nil {
			c.compiled = startCompiling(c)
		}
		return err
	}
}

func readFile(path string, kind error, read func(*os.File) error) (err error) {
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
	return read(file)
}

func readProvingKey(pk groth16.ProvingKey, file *os.File) error {
	const dumpMarker = 0xdeadbeef
	r := bufio.NewReaderSize(file, 1<<20)
	if start, err := r.Peek(8); err == nil && binary.NativeEndian.Uint64(start) == dumpMarker {
		if err := checkLengths(file, pk.CurveID(), (*keyWalk).dump); err != nil {
			return err
		}
		return pk.ReadDump(r)
	}
	err := checkLengths(file, pk.CurveID(), (*keyWalk).provingKey)
	if err == nil {
		_, err = pk.ReadFrom(r)
	}
	return err
}

func readVerifyingKey(vk groth16.VerifyingKey, file *os.File) error {
	err := checkLengths(file, vk.CurveID(), (*keyWalk).verifyingKey)
	if err == nil {
		_, err = vk.ReadFrom(bufio.NewReader(file))
	}
	return err
}
