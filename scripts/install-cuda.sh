#!/usr/bin/env bash
# Installs the parts of the CUDA toolkit that kiln builds with, from conda-forge
# into .toolchain/cuda, where the Makefile looks. It needs no root, and installs
# no driver.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/conda.sh

conda_install cuda \
	cuda-nvcc=13.0.88 cuda-cudart-static=13.0 cuda-cudart-dev=13.0 cuda-cccl=13.0 cuda-version=13.0
.toolchain/cuda/bin/nvcc --version

for program in g++ cmake pkg-config; do
	command -v "$program" >/dev/null || echo "The build also needs $program, from your distribution." >&2
done
