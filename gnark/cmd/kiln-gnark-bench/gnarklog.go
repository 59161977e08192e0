package main

import (
	"cmp"
	"encoding/json"
	"sync"
	"time"

	"github.com/consensys/gnark/logger"
	"github.com/rs/zerolog"
)

// stageTimes collects how long solvers took, and the proving after them.
type stageTimes struct {
	mu              sync.Mutex
	solver, proving []time.Duration
	synthesis       []time.Duration // kiln's own count of its solver
}

// captureGnarkLog takes gnark's log over, as only there do its provers report their stages.
func captureGnarkLog() *stageTimes {
	times := new(stageTimes)
	logger.Set(zerolog.New(times))
	return times
}

// Write takes one record of the log.
func (s *stageTimes) Write(line []byte) (int, error) {
	var record struct {
		Message string
		Took    float64 // milliseconds
	}
	if err := json.Unmarshal(line, &record); err != nil {
		return 0, err
	}
	switch took := time.Duration(record.Took * float64(time.Millisecond)); record.Message {
	case "constraint system solver done":
		s.add(&s.solver, took)
	case "prover done":
		s.add(&s.proving, took)
	}
	return len(line), nil
}

func (s *stageTimes) add(stage *[]time.Duration, took time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*stage = append(*stage, took)
}

// take returns the medians since it was last called.
func (s *stageTimes) take() (solver, proving time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	solver, proving = cmp.Or(median(s.synthesis), median(s.solver)), median(s.proving)
	s.solver, s.proving, s.synthesis = nil, nil, nil
	return solver, proving
}
