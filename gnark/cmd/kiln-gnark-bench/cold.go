package main

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"sync"
	"time"

	"github.com/consensys/gnark/backend/groth16"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/gnark"
)

// proveCold times one verified proof from files, as a program that has just started makes it.
func proveCold(ctx context.Context, o *options, stdout io.Writer) error {
	start, peakRAM, w := time.Now(), watchRAM(), emptyWorkload(curves[o.curve])
	prove := w.coldOnCPU
	if o.provers[0] == "kiln" {
		prove = w.coldByKiln
	}
	proved, err := prove(ctx, o)
	if ram := peakRAM(); err == nil {
		fmt.Fprintf(stdout, "%s on %s at 2^%d, from a cold process: %s takes %s and %s\n", o.circuit, o.curve, o.logSize, o.provers[0], seconds(proved.Sub(start)), size(ram))
	}
	return err
}

func (w *workload) coldOnCPU(_ context.Context, o *options) (proved time.Time, _ error) {
	if err := w.read(o.folder()); err != nil {
		return proved, err
	}
	proof, err := groth16.Prove(w.ccs, w.pk, w.witnesses[0])
	if proved = time.Now(); err != nil {
		return proved, err
	}
	return proved, w.verify(proof, w.witnesses[0])
}

func (w *workload) coldByKiln(ctx context.Context, o *options) (proved time.Time, _ error) {
	path := func(name string) string { return filepath.Join(o.folder(), name) }
	if err := readPart(path(witnessFile+"0"), w.witnesses[0]); err != nil {
		return proved, err
	}
	start := sync.OnceValues(func() (*engine.Engine, error) { return engine.New(ctx, onFirstCard(o.engine)) })
	prover, err := gnark.Load(start, o.circuit, gnark.Files{Curve: w.curve, System: path(systemFile), ProvingKey: path(provingKeyFile), VerifyingKey: path(verifyingKeyFile)})
	if e, startErr := start(); startErr == nil {
		defer e.Close()
	}
	if err == nil {
		_, err = prover.Prove(ctx, w.witnesses[0]) // which verifies
	}
	return time.Now(), err
}
