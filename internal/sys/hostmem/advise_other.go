//go:build !linux

package hostmem

import "os"

func adviseHugePages([]byte) {}

// DropPages does nothing on this system.
func DropPages(*os.File, int64, int64) {}
