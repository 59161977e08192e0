package gnark

import (
	"fmt"
	"math/big"

	"github.com/rs/zerolog"
)

// printedLines is what a circuit's calls of api.Println show of one witness. gnark's solver writes that by
// itself, also for a wrong witness. The tape's lines wait for their proof, so that none appears twice.
type printedLines struct {
	logger         zerolog.Logger
	callers, lines []string
}

func (c *circuit) formatLogs(logger zerolog.Logger, wires []byte) printedLines {
	p := printedLines{logger: logger}
	if logger.GetLevel() > zerolog.DebugLevel {
		return p
	}
	coefficients := c.curve.coefficients()
	for _, entry := range c.system.Logs {
		var values []any
		for _, expression := range entry.ToResolve {
			sum := new(big.Int)
			for _, term := range expression {
				product := c.curve.integer(scalarAt(coefficients, term.CoeffID()))
				if !term.IsConstant() {
					product.Mul(product, c.curve.integer(scalarAt(wires, term.WireID())))
				}
				sum.Add(sum, product)
			}
			values = append(values, c.curve.text(sum))
		}
		p.callers, p.lines = append(p.callers, entry.Caller), append(p.lines, fmt.Sprintf(entry.Format, values...))
	}
	return p
}

func (p *printedLines) write() {
	for i, line := range p.lines {
		p.logger.Debug().Str(zerolog.CallerFieldName, p.callers[i]).Msg(line)
	}
}
