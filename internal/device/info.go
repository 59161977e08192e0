package device

// Info describes a card, or the CPU.
type Info struct {
	GPU         bool
	Ordinal     int
	Name        string
	PCIBusID    string // identifies the card to NVML
	TotalMemory int64
	MemoryLimit int64 // what kiln may use of it
}
