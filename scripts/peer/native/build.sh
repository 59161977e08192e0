#!/usr/bin/env bash
# usage: build.sh DIR
# Fetches the peer's crates into DIR/_crates and compiles them into DIR/libpeer.so.
# NVCC is the compiler. CUDA_ARCH is as in the Makefile; the default is this machine's card.
#
# The crates' own build scripts are not used. They compile for a fixed list of
# architectures that leaves out sm_90, which takes several times as long and would
# have an H100 run code meant for sm_80. The definitions here are theirs.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
mkdir -p "$1"
cd "$1"

if ! command -v cargo >/dev/null; then
	echo "the peer is fetched with cargo: install a recent one" >&2
	exit 1
fi
# The underscore hides a Go file among them from ./... patterns.
cargo vendor --quiet --locked --manifest-path "$here/Cargo.toml" _crates >/dev/null
blst=_crates/blst/blst
sppark=_crates/sppark/sppark

architectures=()
for arch in ${CUDA_ARCH:+${CUDA_ARCH//;/ }}; do
	architectures+=(-gencode "arch=compute_$arch,code=sm_$arch")
done

"${CC:-cc}" -O2 -fno-builtin -fPIC -mno-avx -D__ADX__ -c $blst/src/server.c $blst/build/assembly.S
"${NVCC:-nvcc}" -ccbin "${CUDAHOSTCXX:-g++}" "${architectures[@]:--arch=native}" -O3 -shared \
	-Xcompiler -fPIC,-fvisibility=hidden -Xlinker -s,-Bsymbolic,--exclude-libs=ALL,--no-undefined \
	-D__ADX__ -DFEATURE_BLS12_381 -DTAKE_RESPONSIBILITY_FOR_ERROR_MESSAGE \
	-I $blst/src -I $sppark -I _crates/supraseal-c2/cuda \
	"$here/peer.cu" $sppark/util/all_gpus.cpp server.o assembly.o -o libpeer.so
