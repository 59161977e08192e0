#!/usr/bin/env bash
# Builds the Dockerfile as localhost/kiln:dev, on the stand-ins of bases.sh. It needs no
# Docker engine, and pulls no image.
#
# Usage: NVCC=PATH [CUDA_ARCH=90] scripts/image/build.sh
set -euo pipefail
cd "$(dirname "$0")/../.."
source scripts/image/buildah.sh

scripts/image/bases.sh
go mod download

# vfs would copy every file for each cached layer, so the compilers' own caches are
# mounted instead. CMake's folder remembers its architectures.
kernels=$store/kernels-$(tr -c '[:alnum:]\n' - <<<"${CUDA_ARCH:-all}")
mkdir -p "$kernels" "$(go env GOCACHE)"
buildah build --pull-never --layers=false --force-rm --tag localhost/kiln:dev \
	--build-arg GO_IMAGE=localhost/stand-in-go \
	--build-arg CUDA_IMAGE=localhost/stand-in-cuda \
	--build-arg RUNTIME_IMAGE=localhost/stand-in-runtime \
	--build-arg CUDA_ARCH="${CUDA_ARCH:-}" \
	--volume "$(go env GOMODCACHE):/root/go/pkg/mod" \
	--volume "$(go env GOCACHE):/root/.cache/go-build" \
	--volume "$kernels:/src/build" \
	.
buildah rmi --prune >/dev/null
