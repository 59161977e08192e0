package gnark

import (
	"io"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/timeline"
)

// Timeline returns an engine.Config.OnEvent that writes each stage of each proof to w, as the
// lines from which `kiln bench timeline` draws a waterfall. It stops at w's first error.
func Timeline(w io.Writer) func(engine.Event) {
	return timeline.Writer(w, "gnark")
}
