# `make help` lists the targets. CONTRIBUTING.md explains the variables.

GO        ?= go
PREFIX    ?= /usr/local
BUILD_DIR ?= build/cuda
# Such as 90 or "75;90". The default is sm_75 to sm_120 plus PTX.
CUDA_ARCH ?=
# 75 or 86: the card of CUDA_ARCH runs that architecture's code and tuning, for tests.
CUDA_MIMIC ?=
NVCC      ?= $(firstword $(wildcard $(addprefix $(CURDIR)/.toolchain/,cuda-12.9/bin/nvcc cuda*/bin/nvcc)) $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
# 1 links the kernels; 0 is pure Go.
CUDA      ?= $(if $(NVCC),1,0)
# The nvcc of conda-forge would otherwise look for that distribution's compiler.
export CUDAHOSTCXX ?= $(shell command -v g++)

export PATH := $(CURDIR)/.toolchain/tools/bin:$(PATH)
export PKG_CONFIG_PATH := $(abspath $(BUILD_DIR))$(if $(PKG_CONFIG_PATH),:$(PKG_CONFIG_PATH))
# A shared cache hands one checkout the findings, and the paths, of another.
export GOLANGCI_LINT_CACHE := $(CURDIR)/build/lint-cache

# gnark/go.mod requires the oldest version that works. The benchmark and the longer tests take this one.
NEWEST_GNARK     := v0.16.1
NEWEST_GNARK_MOD := $(CURDIR)/build/gnark-newest.mod

API := github.com/kilnzk/kiln/scripts/api

# Of these, only the tests named TestGPU... need a card or the cuda tag.
MIXED_PACKAGES := ./engine ./cmd/kiln ./internal/fil/conformance ./internal/trace/sensors
GPU_PACKAGES   := ./cuda/... ./msm/... ./ntt/... ./internal/backend/gpu/... $(MIXED_PACKAGES) ./gnark
# ./gnark is a module of its own. A card runs all its tests, and the emulator those named TestGPU...
ROOT_PACKAGES   = $(filter-out ./gnark,$(GPU_PACKAGES))
GNARK_PACKAGE   = $(if $(filter ./gnark,$(GPU_PACKAGES)),.)

# Go's cache notices no change in pkg-config's output, the header or the library.
# A hash of the first two in the C flags makes it compile again, and one of the
# library in the linker's flags makes it link again. Both are expanded when a
# recipe starts. The warnings that are turned off are go-nvml's.
hash      = $(shell { echo $(abspath $(1)); cat $(1); } | sha256sum | cut -c1-16)
CUDA_ENV  = CGO_ENABLED=1 CGO_CPPFLAGS="$(CGO_CPPFLAGS) -Wno-deprecated-declarations -DKILN_PKG_CONFIG=0x$(call hash,$(BUILD_DIR)/kiln-cuda.pc cuda/include/kiln_cuda.h)"
CUDA_ARGS = -tags cuda -ldflags=-X=main.kilnLibrary=$(call hash,$(BUILD_DIR)/libkiln_cuda.a)
# $(call cuda_test,PACKAGES,FLAGS,MODULE) tests the packages, if there are any.
cuda_test = $(if $(1),$(CUDA_ENV) $(GO) -C ./$(3) test $(CUDA_ARGS) -count=1 -p 1 -timeout 30m $(2) $(TESTFLAGS) $(1))

.PHONY: build demo test test-race test-lotus test-chain test-gnark test-gnark-newest test-gnark-full test-damocles test-daemon-full test-monitoring test-emulated test-emulated-race test-gpu gpu-tests library lint lint-lotus lint-chain lint-gnark lint-ptx lint-cuda fuzz api gnark-bench conformance peer bench-peer external install dist image clean help

ifeq ($(CUDA),1)
build: library
	$(CUDA_ENV) $(GO) build $(CUDA_ARGS) -o bin/kiln ./cmd/kiln
else
build: ## Write bin/kiln, with the kernels if there is a CUDA toolkit
	@echo "Building for the CPU only$(if $(NVCC)$(filter command line,$(origin CUDA)),,: no CUDA toolkit was found. scripts/install-cuda.sh installs one)."
	$(GO) build -o bin/kiln ./cmd/kiln
endif

demo: ## Prove and verify a small sector, on the GPU if there is a toolkit and a card
	@MAKE="$(MAKE)" CUDA=$(CUDA) scripts/demo.sh

test: ## Run the tests that need no card, and list those that were skipped
	$(GO) run ./scripts/gotest ./...
	@echo "The tests that need a card, and those behind the cuda tag, run in: make test-emulated, make test-gpu"

test-race: ## Run the concurrent packages' tests under the race detector
	$(GO) test -race -short -timeout 30m ./engine/... ./daemon/... ./internal/backend/cpu/... ./internal/snark/keys/... ./internal/sys/parallel/... ./internal/fil/sector ./cmd/kiln/internal/processor

test-lotus: ## Test the Lotus adapter, a module of its own, without cgo or filecoin-ffi
	cd lotus && CGO_ENABLED=0 $(GO) test -count=1 ./...

test-chain: ## Have a closed Lotus chain judge kiln's proofs. TESTFLAGS=-snap adds SnapDeals
	lotus/chaintest/run.sh test $(TESTFLAGS)

test-gnark: ## Test the gnark adapter, a module of its own, on the CPU with the oldest gnark that it takes
	cd gnark && $(GO) test -count=1 ./...

test-gnark-newest: $(NEWEST_GNARK_MOD) ## Test it with the newest gnark that it is known to work with
	cd gnark && $(GO) test -modfile=$(NEWEST_GNARK_MOD) -count=1 ./...

$(NEWEST_GNARK_MOD): gnark/go.mod gnark/go.sum go.mod Makefile
	mkdir -p $(@D) && cp gnark/go.mod $@ && cp gnark/go.sum $(@:.mod=.sum)
	$(GO) -C gnark mod edit -modfile=$@ -require=github.com/consensys/gnark@$(NEWEST_GNARK)
	$(GO) -C gnark mod tidy -modfile=$@ || { rm $@; exit 1; }

test-gnark-full: $(NEWEST_GNARK_MOD) ## Also prove gnark's larger circuits, and run the concurrent tests under the race detector
	cd gnark && KILN_GNARK_FULL=$(or $(KILN_GNARK_FULL),1) $(GO) test -modfile=$(NEWEST_GNARK_MOD) -count=1 -timeout 0 ./...
	cd gnark && KILN_GNARK_FULL=1 $(GO) test -modfile=$(NEWEST_GNARK_MOD) -count=1 -timeout 0 -race -skip '^TestStandardCircuits$$' ./...

test-damocles: ## Test `kiln processor` through damocles' own producer; needs Rust's cargo
	cargo build --locked --manifest-path scripts/damocles/Cargo.toml --target-dir build/damocles
	KILN_DAMOCLES_PRODUCER=$(CURDIR)/build/damocles/debug/damocles-producer $(GO) test -count=1 -run '^TestProcessor' ./cmd/kiln

test-daemon-full: ## Prove 408 PoSts on the CPU through kills and upgrades, and make 200 requests of 32 GiB wait
	KILN_DAEMON_FULL=1 $(GO) test -count=1 -v -timeout 3h -run '^Test(CurioLosesNothing|AHundredLarge.*)$$' ./daemon

test-monitoring: ## Test the alerts and the dashboard against a daemon; needs Prometheus
	promtool check config deploy/monitoring/prometheus.yml
	promtool test rules deploy/monitoring/alerts_test.yml
	KILN_PROMETHEUS=prometheus $(GO) test -count=1 -run '^TestPrometheus' ./daemon

test-emulated: ## Run the card's tests on a CPU emulation of CUDA; needs no toolkit
	$(MAKE) test-gpu BUILD_DIR=build/emulated EMULATE=ON

test-emulated-race: ## Run the GPU backend and its simulation under the race detector, on the emulation
	$(MAKE) test-emulated GPU_PACKAGES=./internal/backend/gpu TESTFLAGS="-race $(TESTFLAGS)"

test-gpu: library ## Run the tests that need a card
	$(call cuda_test,$(filter-out $(MIXED_PACKAGES),$(ROOT_PACKAGES)))
	$(call cuda_test,$(filter $(MIXED_PACKAGES),$(ROOT_PACKAGES)),-run '^TestGPU')
	$(call cuda_test,$(GNARK_PACKAGE),$(if $(filter ON,$(EMULATE)),-run '^TestGPU'),gnark)

gpu-tests: library ## Build those tests into build/tests, to run on another machine
	$(if $(ROOT_PACKAGES),$(CUDA_ENV) $(GO) test $(CUDA_ARGS) -c -o build/tests/ $(ROOT_PACKAGES))
	$(if $(GNARK_PACKAGE),$(CUDA_ENV) $(GO) -C gnark test $(CUDA_ARGS) -c -o ../build/tests/ .)

library: ## Build libkiln_cuda.a
ifeq ($(EMULATE),ON)
	cmake -S . -B $(BUILD_DIR) -DKILN_EMULATE=ON
else
	@test -n "$(NVCC)" || { echo "No nvcc was found. Run scripts/install-cuda.sh, or set NVCC." >&2; exit 1; }
# On a change of compiler CMake would drop the other settings, and keep the old runtime.
	@grep -qs '^CMAKE_CUDA_COMPILER:.*=$(NVCC)$$' $(BUILD_DIR)/CMakeCache.txt || rm -rf $(addprefix $(BUILD_DIR)/,CMakeCache.txt CMakeFiles kept)
	cmake -S . -B $(BUILD_DIR) -DCMAKE_CUDA_COMPILER=$(NVCC) -DKILN_CUDA_MIMIC=$(CUDA_MIMIC) $(if $(CUDA_ARCH),"-DKILN_CUDA_ARCHITECTURES=$(CUDA_ARCH)")
endif
	cmake --build $(BUILD_DIR) --parallel $(shell nproc)

lint: ## Check formatting, run the linters, and compare the exported API with its record
	scripts/lint.sh

lint-lotus: ## Run the Go linters on the Lotus adapter
	cd lotus && export CGO_ENABLED=0 && gofmt -s -d . && $(GO) mod tidy -diff && $(GO) vet ./... && golangci-lint run ./...

lint-chain: ## Run the Go linters on the closed chain's module
	lotus/chaintest/run.sh lint

lint-gnark: ## Run the Go linters on the gnark adapter, and compare its API with its record
	cd gnark && gofmt -s -d . && $(GO) mod tidy -diff && $(GO) vet ./... && golangci-lint run ./... && $(GO) run $(API) api.txt

lint-ptx: library ## Look for by-value parameters that nvcc may miscompile
	NVCC="$(NVCC)" scripts/check-parameters.sh $(BUILD_DIR)/kept/*.ptx

lint-cuda: lint-ptx ## Run that, and the Go linters on the files behind the cuda and peer tags
	$(CUDA_ENV) $(GO) vet -tags cuda,peer ./...
	$(CUDA_ENV) golangci-lint run --build-tags cuda,peer ./...
	$(CUDA_ENV) $(GO) -C gnark vet -tags cuda ./...

fuzz: ## Run every fuzz target for FUZZTIME (default 10s)
	scripts/fuzz.sh $(FUZZTIME)

api: ## Record the exported API in api.txt and gnark/api.txt
	$(GO) run $(API) -write api.txt
	$(GO) -C gnark run $(API) -write api.txt

ifeq ($(CUDA),1)
gnark-bench: library $(NEWEST_GNARK_MOD)
	$(CUDA_ENV) $(GO) -C gnark build -modfile=$(NEWEST_GNARK_MOD) $(CUDA_ARGS) -tags cuda,$(TAGS) -o ../bin/ ./cmd/kiln-gnark-bench
else
gnark-bench: $(NEWEST_GNARK_MOD) ## Write bin/kiln-gnark-bench, which times kiln beside gnark's provers. TAGS=icicle adds ICICLE
	$(GO) -C gnark build -modfile=$(NEWEST_GNARK_MOD) -tags "$(TAGS)" -o ../bin/ ./cmd/kiln-gnark-bench
endif

conformance: build ## Compare with Filecoin's reference implementation; needs Rust
	$(if $(filter 1,$(CUDA)),$(CUDA_ENV) GOTAGS=cuda) scripts/conformance/run.sh

peer: library build/peer/libpeer.so ## Build the harness of bench-peer into build/peer, to run on another machine
	$(CUDA_ENV) $(GO) build -tags cuda,peer -o build/peer/peer \
		-ldflags='-s -X=main.kilnLibrary=$(call hash,$(BUILD_DIR)/libkiln_cuda.a) -r $$ORIGIN -extldflags=-L$(CURDIR)/build/peer' ./scripts/peer

build/peer/libpeer.so: scripts/peer/peer.h $(wildcard scripts/peer/native/*)
	NVCC="$(NVCC)" CUDA_ARCH="$(CUDA_ARCH)" scripts/peer/native/build.sh $(@D)

bench-peer: peer ## Time sppark and supraseal-c2 beside kiln; needs Rust's cargo and a card. PEERFLAGS go to the harness
	build/peer/peer $(PEERFLAGS)

external: ## Prove from a module outside the checkout, as pure Go and against `make install`
	MAKE="$(MAKE)" CUDA=$(CUDA) scripts/external-module.sh

install: build ## Install the command and, with CUDA, the library, its header and kiln-cuda.pc
	install -d $(DESTDIR)$(PREFIX)/bin
	install -m 755 bin/kiln $(DESTDIR)$(PREFIX)/bin/kiln
ifeq ($(CUDA),1)
	DESTDIR=$(DESTDIR) cmake --install $(BUILD_DIR) --prefix $(PREFIX)
endif

dist: ## Write a release tarball to dist/
	MAKE="$(MAKE) CUDA=1" NVCC="$(NVCC)" scripts/dist.sh

image: ## Build the Dockerfile on stand-in bases and prove in it; needs root, buildah and debootstrap
	NVCC="$(NVCC)" CUDA_ARCH="$(CUDA_ARCH)" scripts/image/build.sh
	scripts/image/check.sh

clean: ## Remove all that was built, but not .toolchain
	rm -rf bin build dist

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' Makefile | awk -F: '{ printf "%-15s %s\n", $$1, $$2 }'
