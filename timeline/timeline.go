// Package timeline records an engine's work as TIMELINE lines, one for each stage of each proof. Set
// engine.Config.OnEvent to a [Writer], and give its output to `kiln bench timeline`, which finds the
// bottleneck and draws a waterfall.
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
