package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
	"github.com/kilnzk/kiln/internal/sys/plain"
)

// batchFlags are what making and verifying an aggregate share.
type batchFlags struct {
	output  outputFlags
	sectors string
	keys    keyLocation
}

func (f *batchFlags) register(cmd *cobra.Command) {
	f.output.register(cmd)
	f.keys.register(cmd)
	cmd.Flags().StringVar(&f.sectors, "sectors", "", "`file` with the JSON of an AggregateSealVerifyProofAndInfos; - is standard input")
	requireFlags(cmd, "sectors")
}

// read returns the sectors, and the raw bytes in the file at path.
func (f *batchFlags) read(cmd *cobra.Command, path string) (*filecoin.Batch, []byte, error) {
	if f.sectors == standardStream && path == standardStream {
		return nil, nil, usagef("only one input can be standard input")
	}
	data, err := readInput(cmd, f.sectors)
	if err != nil {
		return nil, nil, err
	}
	batch, err := filecoin.ReadBatch(data)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", inputName(f.sectors), err)
	}
	if data, err = readInput(cmd, path); err != nil {
		return nil, nil, err
	}
	if err := vanilla.CheckRaw(data); err != nil {
		return nil, nil, task.BadInput(fmt.Errorf("%s %w", inputName(path), err))
	}
	return batch, data, nil
}

// A batchReport starts the result of a command about an aggregate.
type batchReport struct {
	circuitReport
	RegisteredProof int64    `json:"registered_proof"`
	Sectors         []uint64 `json:"sectors"`
	Proofs          int      `json:"proofs"`
}

func reportBatch(b *filecoin.Batch) batchReport {
	return batchReport{reportCircuit(b.Proof.Circuit), b.Proof.Number, b.Numbers, b.Proofs()}
}

func describeBatch(b *filecoin.Batch) string {
	return fmt.Sprintf("the aggregate of %s of %v", plain.Count(len(b.Seals), "sector"), b.Proof)
}

type aggregateCommand struct {
	batchFlags
	proofs, out string
}

func newAggregateCommand() *cobra.Command {
	var c aggregateCommand
	cmd := &cobra.Command{
		Use:   "aggregate --sectors FILE --proofs FILE --params DIR --out FILE",
		Short: "Aggregate seal proofs with SnarkPack V2, verify, and write the raw bytes",
		Long: `Aggregate seal proofs with SnarkPack V2, verify, and write the raw bytes.

It runs on all cores and uses no card. The key folder needs the circuit's .vk file
and the SRS. The chain takes no aggregates of SnapDeals updates, and kiln makes none.`,
		Example: "  cat 7.proof 8.proof | kiln aggregate --sectors sectors.json --proofs - --out aggregate.bin",
		RunE:    c.run,
	}
	c.register(cmd)
	cmd.Flags().StringVar(&c.proofs, "proofs", "", "`file` with the sectors' raw proofs, joined in their order; - is standard input")
	cmd.Flags().StringVarP(&c.out, "out", "o", "", "`file` for the aggregate, or - for standard output; it is written only once it has verified")
	requireFlags(cmd, "proofs", "out")
	cmd.AddCommand(newAggregateVerifyCommand())
	return cmd
}

func (c *aggregateCommand) run(cmd *cobra.Command, _ []string) error {
	start, p := time.Now(), newProgress(cmd)
	defer p.stop()
	if err := checkProofOutput(cmd); err != nil {
		return err
	}
	batch, joined, err := c.read(cmd, c.proofs)
	if err != nil {
		return err
	}
	each := batch.Proof.Partitions(1) * groth16.ProofSize
	if len(joined) != each*len(batch.Seals) {
		return task.BadInput(fmt.Errorf("%s has %d bytes, not %d: join the %d bytes that `kiln prove` writes, without --aggregate, for each sector in %s",
			inputName(c.proofs), len(joined), each*len(batch.Seals), each, inputName(c.sectors)))
	}
	verifier, err := c.keys.newVerifier(p)
	if err != nil {
		return err
	}
	p.step("Aggregating " + plain.Count(batch.Proofs(), "proof"))
	aggregate, key, err := verifier.Aggregate(cmd.Context(), batch, slices.Collect(slices.Chunk(joined, each)))
	if p.step(""); err != nil {
		return fmt.Errorf("aggregating %s: %w", inputName(c.proofs), withKeyRemedy(err))
	}
	if err := writeOutput(cmd, c.out, aggregate); err != nil {
		return err
	}
	r := struct {
		batchReport
		keyReport
		File    string  `json:"file"`
		Bytes   int     `json:"bytes"`
		Seconds float64 `json:"seconds"`
	}{reportBatch(batch), keyReport(key), c.out, len(aggregate), time.Since(start).Seconds()}
	return c.output.print(cmd, r, "Wrote %d bytes to %s: %s, made in %.1f s and verified under %s.",
		r.Bytes, outputName(r.File), describeBatch(batch), r.Seconds, describeKey(key))
}

type aggregateVerifyCommand struct {
	batchFlags
	proof string
}

func newAggregateVerifyCommand() *cobra.Command {
	var c aggregateVerifyCommand
	cmd := &cobra.Command{
		Use:     "verify --sectors FILE --params DIR --proof FILE",
		Short:   "Verify an aggregate, deriving its public inputs as the chain does",
		Example: "  kiln aggregate verify --sectors sectors.json --params keys --proof aggregate.bin",
		RunE:    c.run,
	}
	c.register(cmd)
	cmd.Flags().StringVar(&c.proof, "proof", "", "`file` with the aggregate's raw bytes; - is standard input")
	requireFlags(cmd, "proof")
	return cmd
}

func (c *aggregateVerifyCommand) run(cmd *cobra.Command, _ []string) error {
	p := newProgress(cmd)
	defer p.stop()
	batch, aggregate, err := c.read(cmd, c.proof)
	if err != nil {
		return c.output.refuse(cmd, err)
	}
	verifier, err := c.keys.newVerifier(p)
	if err != nil {
		return err
	}
	key, err := verifier.VerifyAggregate(cmd.Context(), batch, aggregate)
	if err != nil {
		return c.output.refuse(cmd, fmt.Errorf("verifying %s: %w", inputName(c.proof), withKeyRemedy(err)))
	}
	result := struct {
		batchReport
		keyReport
		Valid bool `json:"valid"`
	}{reportBatch(batch), keyReport(key), true}
	return c.output.print(cmd, result, "Valid: %s, under %s.", describeBatch(batch), describeKey(key))
}
