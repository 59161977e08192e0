package bench

import "slices"

// A distribution summarises times in seconds. Its percentiles are by nearest rank, so each
// is a time that was measured.
type distribution struct {
	Count int     `json:"count"`
	Min   float64 `json:"min"`
	Mean  float64 `json:"mean"`
	P50   float64 `json:"p50"`
	P90   float64 `json:"p90"`
	P99   float64 `json:"p99"`
	Max   float64 `json:"max"`
}

func distributionOf[T any](items []T, secondsOf func(T) float64) distribution {
	n := len(items)
	if n == 0 {
		return distribution{}
	}
	sorted, sum := make([]float64, n), 0.0
	for i, item := range items {
		sorted[i] = secondsOf(item)
		sum += sorted[i]
	}
	slices.Sort(sorted)
	rank := func(percentile int) float64 { return sorted[(percentile*n+99)/100-1] }
	return distribution{Count: n, Min: sorted[0], Mean: sum / float64(n), P50: rank(50), P90: rank(90), P99: rank(99), Max: sorted[n-1]}
}
