#!/usr/bin/env bash
# Prints the path of the CUDA toolkit's licence: CUDA_LICENSE, or else the place of
# NVIDIA's installer, of conda's package cache or of NVIDIA's Debian packages.
#
# Usage: NVCC=PATH scripts/cuda-license.sh
set -euo pipefail
shopt -s nullglob
[[ -z ${CUDA_LICENSE:-} ]] || { echo "$CUDA_LICENSE"; exit; }

toolkit=$(dirname "$(realpath "${NVCC:?}")")/..
places=("$toolkit/EULA.txt")
for record in "$toolkit"/conda-meta/cuda-cudart-static_*.json; do
	places+=("$(sed -n 's/.*"extracted_package_dir": "\([^"]*\)".*/\1/p' "$record")/info/licenses/LICENSE")
done
for file in "${places[@]}" /usr/share/doc/cuda-cudart-*/copyright; do
	[[ ! -s $file ]] || { echo "$file"; exit; }
done
echo "The licence of the CUDA toolkit of $NVCC was not found. Set CUDA_LICENSE to its file." >&2
exit 1
