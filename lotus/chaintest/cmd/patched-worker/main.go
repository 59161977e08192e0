// Command patched-worker is lotus-worker, less its demand for 100,000 file descriptors. run.sh
// builds it from a Lotus that has kiln's patch.
package main

import (
	"log"
	"os"

	"github.com/filecoin-project/lotus/api"
	"github.com/filecoin-project/lotus/build/buildconstants"
	"github.com/filecoin-project/lotus/cli/worker"
	"github.com/filecoin-project/lotus/lib/lotuslog"
)

func main() {
	api.RunningNodeType = api.NodeWorker
	buildconstants.MinerFDLimit = 0
	lotuslog.SetupLogLevels()
	if err := worker.App().Run(os.Args); err != nil {
		log.Fatal(err)
	}
}
