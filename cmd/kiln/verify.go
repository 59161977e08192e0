package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
)

type verifyCommand struct {
	input  inputFlags
	output outputFlags
	keys   keyLocation
	proof  string
}

func newVerifyCommand() *cobra.Command {
	var c verifyCommand
	cmd := &cobra.Command{
		Use:     "verify (--c1 FILE | --vanilla FILE) --params DIR --proof FILE",
		Short:   "Verify a proof, deriving its public inputs as the chain does",
		Example: "  kiln verify --c1 c1.json --params keys --proof proof.bin",
		RunE:    c.run,
	}
	c.input.register(cmd)
	c.output.register(cmd)
	c.keys.register(cmd)
	cmd.Flags().StringVar(&c.proof, "proof", "", "`file` with the raw proof bytes; - is standard input")
	requireFlags(cmd, "proof")
	return cmd
}

func (c *verifyCommand) run(cmd *cobra.Command, _ []string) error {
	if c.proof == standardStream && c.input.path() == standardStream {
		return usagef("only one of the input and --proof can be standard input")
	}
	p := newProgress(cmd)
	defer p.stop()
	t, err := c.input.task(cmd, p)
	if err != nil {
		return c.output.refuse(cmd, err)
	}
	proof, err := readInput(cmd, c.proof)
	if err != nil {
		return err
	}
	if err := vanilla.CheckRaw(proof); err != nil {
		return c.output.refuse(cmd, task.BadInput(fmt.Errorf("the proof in %s %w", inputName(c.proof), err)))
	}
	verifier, err := c.keys.newVerifier(p)
	if err != nil {
		return err
	}
	key, err := verifier.Verify(cmd.Context(), t, proof)
	if err != nil {
		return c.output.refuse(cmd, fmt.Errorf("verifying %s: %w", inputName(c.proof), withKeyRemedy(err)))
	}
	result := struct {
		taskReport
		keyReport
		Valid bool `json:"valid"`
	}{reportTask(t), keyReport(key), true}
	return c.output.print(cmd, result, "Valid: %s, under %s.", describeTask(t), describeKey(key))
}
