package main

import "github.com/spf13/cobra"

type circuitCommand struct {
	circuit circuitFlags
	output  outputFlags
}

func newCircuitCommand() *cobra.Command {
	var c circuitCommand
	cmd := &cobra.Command{
		Use:     "circuit --type T --sector-size S",
		Short:   "Print a circuit's dimensions and digest",
		Example: "  kiln circuit --type porep --sector-size 32GiB --json",
		RunE:    c.run,
	}
	c.circuit.register(cmd)
	c.circuit.require(cmd)
	c.output.register(cmd)
	return cmd
}

func (c *circuitCommand) run(cmd *cobra.Command, _ []string) error {
	p := newProgress(cmd)
	defer p.stop()
	circuit, err := compile(c.circuit.Circuit, p)
	if err != nil {
		return err
	}
	p.step("Computing its digest")
	digest, err := circuit.Digest(cmd.Context())
	if err != nil {
		return err
	}
	p.step("")
	s := circuit.Stats()
	result := struct {
		circuitReport
		Constraints int    `json:"constraints"`
		Inputs      int    `json:"inputs"`
		Aux         int    `json:"aux"`
		AAuxDensity int    `json:"a_aux_density"`
		BAuxDensity int    `json:"b_aux_density"`
		Digest      string `json:"digest"`
	}{reportCircuit(c.circuit.Circuit), s.Constraints, s.Inputs, s.Aux, s.AAuxDensity, s.BAuxDensity, digest}
	return c.output.print(cmd, result, `circuit        %v
constraints    %d
inputs         %d
aux            %d
a_aux_density  %d
b_aux_density  %d
digest         %s`, c.circuit.Circuit, s.Constraints, s.Inputs, s.Aux, s.AAuxDensity, s.BAuxDensity, digest)
}
