//go:build cuda

package cuda

/*
#cgo CFLAGS: -I${SRCDIR}/include
#cgo pkg-config: kiln-cuda
#include "kiln_cuda.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/kilnzk/kiln/internal/device"
)

// The values of cudaError_t that have an explanation of their own.
const (
	codeOutOfMemory   = 2
	codeOldDriver     = 35
	codeNoDevice      = 100
	codeNoKernelImage = 209
)

// check turns the status of a C call into an error that names the call.
func check(code C.int, doing string) error {
	switch code {
	case 0:
		return nil
	case codeOutOfMemory:
		return fmt.Errorf("%s: %w", doing, device.ErrOutOfMemory)
	default:
		return fmt.Errorf("%s: CUDA error %d: %s", doing, code, C.GoString(C.kiln_error_string(code)))
	}
}

func driverVersion() (int, error) {
	var version C.int
	if err := check(C.kiln_driver_version(&version), "ask for the driver's version"); err != nil {
		return 0, err
	}
	if version == 0 {
		return 0, fmt.Errorf("%w: no NVIDIA driver is loaded; install one, or pass the card into the container", ErrUnavailable)
	}
	return int(version), nil
}

func findCards() ([]device.Card, error) {
	if C.kiln_abi_version() != C.KILN_ABI_VERSION {
		return nil, errors.New("libkiln_cuda.a is from another release of kiln; run `make install` in this release, and build again")
	}
	version, err := driverVersion()
	if err != nil {
		return nil, err
	}
	var count C.int
	switch code := C.kiln_device_count(&count); {
	case code == codeOldDriver:
		return nil, oldDriverError(version, int(C.kiln_toolkit_version()))
	case code == codeNoDevice, code == 0 && count == 0:
		return nil, fmt.Errorf("%w: the driver finds no card; check nvidia-smi and CUDA_VISIBLE_DEVICES", ErrUnavailable)
	case code != 0:
		return nil, check(code, "count the cards")
	}
	cards := make([]device.Card, count)
	for i := range cards {
		var found C.kiln_properties
		if err := check(C.kiln_device_properties(C.int(i), &found), fmt.Sprintf("describe card %d", i)); err != nil {
			return nil, err
		}
		tuning := device.TuningFor(int(found.major), int(found.shared_bytes))
		cards[i] = &card{C.int(i), device.Properties{
			Ordinal:         i,
			Name:            C.GoString(&found.name[0]),
			PCIBusID:        C.GoString(&found.pci_bus_id[0]),
			Major:           int(found.major),
			Minor:           int(found.minor),
			Multiprocessors: int(found.multiprocessors),
			Tuning:          tuning,
			TotalMemory:     int64(found.total_memory),
		}}
	}
	return cards, nil
}

type card struct {
	device     C.int
	properties device.Properties
}

func (c *card) Properties() device.Properties { return c.properties }

func (c *card) Retuned(tuning device.Tuning) device.Card {
	retuned := *c
	retuned.properties.Tuning = tuning
	return &retuned
}

func (c *card) Open() error {
	code := C.kiln_device_open(c.device)
	if p := c.properties; code == codeNoKernelImage {
		return fmt.Errorf("this build has no kernels for sm_%d%d (%s); kiln needs sm_75 or later, and a build that includes the card's architecture", p.Major, p.Minor, p.Name)
	}
	return check(code, "open the card")
}

func (c *card) FreeMemory() (int64, error) {
	var bytes C.uint64_t
	err := check(C.kiln_free_memory(c.device, &bytes), "ask for the free memory")
	return int64(bytes), err
}

func (c *card) Alloc(bytes int) (device.Ptr, error) {
	var address C.kiln_ptr
	err := check(C.kiln_alloc(c.device, C.uint64_t(bytes), &address), fmt.Sprintf("allocate %d bytes", bytes))
	return device.Ptr(address), err
}

// Free reports no error: it fails only once the context is lost, which has freed everything.
func (c *card) Free(address device.Ptr) { C.kiln_free(c.device, C.kiln_ptr(address)) }

func (c *card) MSMScratchBytes(group device.Group, batch device.Batch) (int, error) {
	var bytes C.uint64_t
	err := check(C.kiln_msm_scratch_bytes(c.device, u32(c.properties.Tuning.SharedBytes), C.int(group.Curve()), cGroup(group), cBatch(batch), &bytes), "size an MSM")
	return int(bytes), err
}

func (c *card) TensorPassScratchBytes() int {
	return int(C.kiln_tensor_pass_scratch_bytes(C.int(c.properties.Multiprocessors)))
}

func start(buf []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(buf)) }

func flag(set bool) C.int {
	if set {
		return 1
	}
	return 0
}
