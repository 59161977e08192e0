package cuda_test

import (
	"fmt"

	"github.com/kilnzk/kiln/cuda"
)

// This example lists the cards. What it prints depends on the machine and on the cuda build tag.
func Example() {
	cards, err := cuda.Devices()
	if err != nil {
		fmt.Println("no card:", err)
		return
	}
	for _, card := range cards {
		major, minor := card.ComputeCapability()
		fmt.Printf("%d: %s, sm_%d%d, %d MiB\n", card.Ordinal(), card.Name(), major, minor, card.TotalMemory()>>20)
	}
}
