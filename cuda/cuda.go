// Package cuda finds the NVIDIA cards that kiln can use, and binds its kernels.
//
// With the cuda build tag it links the static library that `make install` puts
// where pkg-config finds it. Without the tag it is pure Go, and finds no card.
package cuda

import "github.com/kilnzk/kiln/internal/device"

// ErrUnavailable is wrapped by errors that mean there is no card to use: the
// build lacks the cuda tag, or the machine a driver or a card.
var ErrUnavailable = device.ErrUnavailable

// ErrOutOfMemory is wrapped by errors that mean a card, or the limit set for it, had too
// little memory.
var ErrOutOfMemory = device.ErrOutOfMemory

// A Device is one card, as Devices found it. It holds no resources, and is safe
// for concurrent use.
type Device device.Handle[device.Card]

// Devices lists the cards in CUDA's order. It creates no context on any of them,
// and returns at least one or an error.
func Devices() ([]*Device, error) {
	cards, err := findCards()
	if err != nil {
		return nil, err
	}
	devices := make([]*Device, len(cards))
	for i, card := range cards {
		devices[i] = (*Device)(device.NewHandle(card))
	}
	return devices, nil
}

// DriverVersion returns the newest CUDA release that the driver supports, such
// as "13.0".
func DriverVersion() (string, error) {
	version, err := driverVersion()
	if err != nil {
		return "", err
	}
	return versionText(version), nil
}

// Ordinal returns the card's number, which follows CUDA_VISIBLE_DEVICES. CUDA puts the
// fastest card first, unlike nvidia-smi, unless CUDA_DEVICE_ORDER is PCI_BUS_ID.
func (d *Device) Ordinal() int { return d.properties().Ordinal }

// Name returns the card's model.
func (d *Device) Name() string { return d.properties().Name }

// PCIBusID returns the address by which nvidia-smi and NVML know the card.
func (d *Device) PCIBusID() string { return d.properties().PCIBusID }

// TotalMemory returns the size of the card's memory in bytes.
func (d *Device) TotalMemory() int64 { return d.properties().TotalMemory }

// ComputeCapability returns the card's architecture, such as 9 and 0 for sm_90.
func (d *Device) ComputeCapability() (major, minor int) {
	properties := d.properties()
	return properties.Major, properties.Minor
}

func (d *Device) properties() device.Properties {
	return (*device.Handle[device.Card])(d).Inner().Properties()
}
