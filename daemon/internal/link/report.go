package link

// A Report is a prover's state at one moment. Cards and keys go into /status as they are.
type Report struct {
	Cards  []Card         `json:"cards"`
	Keys   []Key          `json:"keys"`
	Stages map[string]int `json:"stages"` // partitions in each
	// Used, Pinned and Resident are bytes of host memory.
	Used     int64  `json:"used"`
	Pinned   int64  `json:"pinned"`
	Resident int64  `json:"resident"`
	Totals   Totals `json:"totals"`

	// Fault is set once no card is left.
	Fault *Failure `json:"fault"`
	// LeftOut is for the next prover's Open.
	LeftOut LeftOut `json:"left_out"`
}

// LeftOut holds the faults of the cards that a prover is not to open, by PCI bus id, since
// CUDA renumbers the cards when one has left the bus.
type LeftOut map[string]string

// Totals count from a prover's start.
type Totals struct {
	DeadlinesAtRisk uint64 `json:"deadlines_at_risk"`
	DroppedLogLines uint64 `json:"dropped_log_lines"`
	DroppedEvents   uint64 `json:"dropped_events"`
}

// Plus returns the sums.
func (t Totals) Plus(u Totals) Totals {
	return Totals{t.DeadlinesAtRisk + u.DeadlinesAtRisk, t.DroppedLogLines + u.DroppedLogLines, t.DroppedEvents + u.DroppedEvents}
}

// A Card is a card, or the CPU.
type Card struct {
	Ordinal     int    `json:"ordinal"`
	Name        string `json:"name"`
	InService   bool   `json:"in_service"`
	Ungrouped   bool   `json:"ungrouped"`
	Faults      int64  `json:"faults"`
	Fault       string `json:"fault,omitempty"` // why it is out of service
	Workers     int    `json:"workers"`
	Total       int64  `json:"vram_total_bytes"`
	Held        int64  `json:"vram_held_bytes"` // by kiln
	Free        int64  `json:"vram_free_bytes"`
	CurrentJob  string `json:"current_job_id"`
	CurrentKind string `json:"current_proof_kind"` // filled in by the front
	// Sensors holds the NVML readings that the card has, by their names in the metrics.
	Sensors map[string]float64 `json:"sensors"`
}

// A Key is a loaded key.
type Key struct {
	CircuitID string `json:"circuit_id"`
	Device    int64  `json:"device_bytes"` // on all cards together
	Host      int64  `json:"host_bytes"`
	Streamed  bool   `json:"streamed"`
	Jobs      int    `json:"jobs"`
	Form      string `json:"form"`
	// Origin is "published", "insecure" (a development key) or otherwise "unpublished".
	// The network takes proofs only under the first.
	Origin string `json:"origin"`
}
