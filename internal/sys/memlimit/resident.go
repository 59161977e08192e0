package memlimit

import (
	"bytes"
	"os"
	"strconv"
)

// ResidentBytes returns the process's resident set, or 0 where /proc is absent.
// Files that it reads without mapping them are no part of it.
func ResidentBytes() int64 {
	statm, err := os.ReadFile("/proc/self/statm")
	fields := bytes.Fields(statm)
	if err != nil || len(fields) < 2 {
		return 0
	}
	pages, _ := strconv.ParseInt(string(fields[1]), 10, 64)
	return pages * int64(os.Getpagesize())
}
