// Package timeline records an engine's work, for `kiln bench timeline` to draw as a waterfall.
package timeline

import (
	"io"
	"time"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/trace/timeline"
)

// Writer returns an engine.Config.OnEvent that writes a line to w for each stage of each proof. It
// stops at w's first error.
func Writer(w io.Writer, title string) func(engine.Event) {
	return timeline.NewRecorder(timeline.Options{Title: title, Lines: w, Keep: time.Second}).Observe
}
