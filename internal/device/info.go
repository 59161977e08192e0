package device

// Info describes a card, or the CPU.
type Info struct {
	GPU         bool
	Ordinal     int
	Kernels     string // those that a card has picked, once it is open
	Name        string
	PCIBusID    string // identifies the card to NVML
	TotalMemory int64
	MemoryLimit int64 // what kiln may use of it
}
