#!/usr/bin/env bash
# Collects the licences of all that is linked into a kiln binary.
#
# Usage: NVCC=PATH scripts/dist-licenses.sh BINARY FOLDER
# CUDA_LICENSE names NVIDIA's licence file, if it is in none of the usual places.
set -euo pipefail
shopt -s nullglob
binary=${1:?name a binary} out=${2:?name a folder}
toolkit=$(dirname "$(realpath "${NVCC:?}")")/..

# keep NAME FOLDER copies the licences and notices at the top of a folder.
keep() {
	local files=("$2"/{LICEN[CS]E,COPYING,COPYRIGHT,NOTICE,PATENTS,THIRD_PARTY}*)
	((${#files[@]})) || { echo "$1 has no licence file" >&2; return 1; }
	mkdir -p "$out/$1"
	cp -R --no-preserve=mode "${files[@]}" "$out/$1"
}

eula=$("$(dirname "$0")/cuda-license.sh")
install -D -m 644 "$eula" "$out/nvidia-cuda/EULA.txt"

# CUB's licence is the first comment of each of its headers.
cub=$(find -L "$toolkit"/{targets/*/,}include -path '*/cub/device/device_radix_sort.cuh' -print -quit)
sed '/\*\/$/q' "$cub" | install -D -m 644 /dev/stdin "$out/cub/LICENSE"

# Distributions move Go's licence out of GOROOT. golang.org/x/sys has the same one.
keep go "$(go list -m -f '{{.Dir}}' golang.org/x/sys)"
go version -m "$binary" | awk '$1 == "dep" { print $2 }' | xargs go list -m -f '{{.Path}} {{.Dir}}' |
	while read -r module folder; do keep "$module" "$folder"; done

cat >"$out/README" <<'END'
kiln is under the Apache License 2.0, in ../LICENSE. It is linked with the following.

nvidia-cuda   NVIDIA's CUDA runtime, Copyright NVIDIA Corporation, which is in bin/kiln
              and is lib/libkiln_cudart.a (libcudart_static.a, unchanged but for its
              name), and the toolkit's headers. These are under NVIDIA's licence and
              not kiln's. The runtime is supplied only for use with kiln.
cub           NVIDIA's CUB, which is compiled into the kernels.
go            The Go runtime and standard library.
the rest      Go modules, by their paths. `go version -m bin/kiln` gives their versions.
END
