// Package gauge holds what package sensors reads. It lies apart so that a program which only records
// a timeline does not compile NVML's binding.
package gauge

import "time"

// A Reading is the state of one card. A value that the card does not report is NaN.
type Reading struct {
	Time   time.Time
	Device int // CUDA ordinal

	Utilization float64 // percent of the driver's last sampling period in which a kernel ran
	Watts       float64
	RxBytes     float64 // per second, host to card
	TxBytes     float64 // per second, card to host
	MemoryBytes float64 // in use by all processes
	Celsius     float64
	ClockMHz    float64 // of the multiprocessors
}
