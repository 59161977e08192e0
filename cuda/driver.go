package cuda

import "fmt"

// minDrivers has, for each major release of CUDA, the oldest Linux driver that runs what any
// toolkit of that release builds.
var minDrivers = map[int]int{12: 525, 13: 580}

// versionText formats a version of CUDA, which is 1000*major + 10*minor.
func versionText(version int) string { return fmt.Sprintf("%d.%d", version/1000, version%1000/10) }

// oldDriverError explains a driver that is too old for the toolkit. Both are versions of CUDA.
func oldDriverError(driver, toolkit int) error {
	remedy := "upgrade the driver"
	if least, known := minDrivers[toolkit/1000]; known {
		remedy = fmt.Sprintf("install driver %d or later", least)
	}
	if driver/1000 == 12 && toolkit/1000 > 12 {
		remedy += ", or use a build with CUDA 12, as kiln's releases are"
	}
	return fmt.Errorf("the NVIDIA driver supports only CUDA %s, and this kiln was built with CUDA %s; %s", versionText(driver), versionText(toolkit), remedy)
}
