#!/usr/bin/env bash
# Installs the parts of the CUDA toolkit that kiln builds with, from conda-forge
# into .toolchain/cuda-VERSION, where the Makefile looks. It needs no root, and
# installs no driver.
#
# Usage: scripts/install-cuda.sh [12.9|13.0]
# What 12.9 builds runs on driver 525 or later. 13.0 needs driver 580.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/conda.sh

version=${1:-12.9}
case $version in
12.9) nvcc=12.9.86 ;;
13.0) nvcc=13.0.88 ;;
*)
	echo "Usage: $0 [12.9|13.0]" >&2
	exit 2
	;;
esac
conda_install "cuda-$version" "cuda-nvcc=$nvcc" \
	"cuda-cudart-static=$version" "cuda-cudart-dev=$version" "cuda-cccl=$version" "cuda-version=$version"
".toolchain/cuda-$version/bin/nvcc" --version

for program in g++ cmake pkg-config; do
	command -v "$program" >/dev/null || echo "The build also needs $program, from your distribution." >&2
done
