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
	codeOldDriver     = 35
	codeNoDevice      = 100
	codeNoKernelImage = 209
)

// check turns the status of a C call into an error that names the call.
func check(code C.int, doing string) error {
	if code == 0 {
		return nil
	}
	return errorOf(int(code), C.GoString(C.kiln_error_string(code)), doing)
}

// call and always make a C call through Monitor.Call and Monitor.Always. Every call that can wait for the
// card goes through one of them.
func (c *card) call(doing string, call func() C.int) error {
	return c.monitor.Call(doing, func() error { return check(call(), doing) })
}

func (c *card) always(doing string, call func() C.int) error {
	return c.monitor.Always(doing, func() error { return check(call(), doing) })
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
		err := check(C.kiln_device_properties(C.int(i), &found), "describe the card")
		tuning := device.TuningFor(int(found.major), int(found.shared_bytes))
		cards[i] = &card{C.int(i), new(device.Monitor), err, device.Properties{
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
	monitor    *device.Monitor
	broken     error // of finding its properties, which Open reports
	properties device.Properties
}

func (c *card) Properties() device.Properties { return c.properties }

func (c *card) Monitor() *device.Monitor { return c.monitor }

func (c *card) Retuned(tuning device.Tuning) device.Card {
	retuned := *c
	retuned.properties.Tuning = tuning
	return &retuned
}

func (c *card) Open() error {
	if c.broken != nil {
		return c.broken
	}
	var code C.int
	err := c.call("open the card", func() C.int { code = C.kiln_device_open(c.device); return code })
	if p := c.properties; code == codeNoKernelImage {
		return fmt.Errorf("this build has no kernels for sm_%d%d (%s); kiln needs sm_75 or later, and a build that includes the card's architecture", p.Major, p.Minor, p.Name)
	}
	return err
}

func (c *card) FreeMemory() (int64, error) {
	var bytes C.uint64_t
	err := c.call("ask for the free memory", func() C.int { return C.kiln_free_memory(c.device, &bytes) })
	return int64(bytes), err
}

func (c *card) Alloc(bytes int) (device.Ptr, error) {
	var address C.kiln_ptr
	err := c.call(fmt.Sprintf("allocate %d bytes", bytes), func() C.int { return C.kiln_alloc(c.device, C.uint64_t(bytes), &address) })
	return device.Ptr(address), err
}

// Free reports no error: it fails only once the context is lost, which has freed everything.
func (c *card) Free(address device.Ptr) {
	_ = c.always("free memory", func() C.int { return C.kiln_free(c.device, C.kiln_ptr(address)) })
}

func (c *card) MSMScratchBytes(group device.Group, batch device.Batch) (int, error) {
	var bytes C.uint64_t
	err := c.call("size an MSM", func() C.int {
		return C.kiln_msm_scratch_bytes(C.int(group.Curve()), cGroup(group), cBatch(batch), &bytes)
	})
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
