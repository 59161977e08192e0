package plan

import "github.com/kilnzk/kiln/internal/backend/gpu"

// keyCacheLimit returns the most that the key cache pins under a setting, with all proofs in flight.
func (p *Plan) keyCacheLimit(setting int64) int64 {
	if setting != 0 || p.Budget == nil {
		return max(0, setting)
	}
	return gpu.AutomaticCacheLimit(p.Host.RAM, p.Budget.Engine-p.RAM.Witnesses-p.RAM.Points, *p.PageCacheLeftBytes)
}

// uncached returns a forecast of what is read from the file beside a cache of so many bytes, which
// the running key has to itself. It takes the partitions' points first. Cached points count as resident.
func uncached(f gpu.Forecast, cache int64) gpu.Forecast {
	if cache == 0 {
		return f
	}
	cached := min(cache, f.PointBytes-f.ResidentBytes)
	forRuns := min(cached, f.PerRun)
	f.ResidentBytes, f.PerRun, f.PerPass = f.ResidentBytes+cached, f.PerRun-forRuns, max(0, f.PerPass-(cached-forRuns))
	if f.ResidentBytes == f.PointBytes { // The pieces hold the resident points that lie among the streamed ones too.
		f.PerRun, f.PerPass = 0, 0
	}
	return f
}
