// Package version says which build of kiln this is.
package version

import (
	"runtime/debug"
	"slices"
	"strings"
)

const module = "github.com/kilnzk/kiln"

// String returns kiln's version, also in a program that embeds it, and whether the build
// can use cards.
func String() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "unknown"
	}
	version := info.Main.Version
	if i := slices.IndexFunc(info.Deps, func(m *debug.Module) bool { return m.Path == module }); i >= 0 {
		version = info.Deps[i].Version
	}
	for _, setting := range info.Settings {
		if setting.Key == "-tags" && strings.Contains(setting.Value, "cuda") {
			return version + " (CUDA)"
		}
	}
	return version + " (CPU only)"
}
