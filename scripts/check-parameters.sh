#!/usr/bin/env bash
# Fails if a kernel, or a function that is not inlined, takes a parameter by value that is
# large enough for nvcc to miscompile; see kLargestParameter in cuda/src/launch.cuh.
#
# Usage: NVCC=PATH scripts/check-parameters.sh FILE.ptx...
set -euo pipefail
largest=$(sed -n 's/.*kLargestParameter = \([0-9]*\);.*/\1/p' "$(dirname "$0")/../cuda/src/launch.cuh")

# large_parameters FILE... prints those of the PTX, which declares one as
# ".param .align 16 .b8 FUNCTION_param_0[192]".
large_parameters() {
	sed -nE 's/.*\.param .*\.b8 ([^ ]+)_param_([0-9]+)\[([0-9]+)\].*/\3 \2 \1/p' "$@" |
		awk -v largest="${largest:?}" '$1 > largest { print "parameter " $2 " has " $1 " bytes: " $3 }' |
		sort -u | c++filt
}

# A toolkit that wrote its PTX otherwise would pass every file.
sample=$(mktemp -d)
trap 'rm -rf "$sample"' EXIT
cat >"$sample/sample.cu" <<'END'
struct Large { int words[32]; };
__device__ __noinline__ int pick(Large a, int i) { return a.words[i]; }
__global__ void kernel(int *out, Large a, Large *b) { *out = pick(*b, a.words[0]); }
END
"${NVCC:?}" -ccbin "${CUDAHOSTCXX:-g++}" -arch=sm_75 -ptx -o "$sample/sample.ptx" "$sample/sample.cu"
if [[ $(large_parameters "$sample/sample.ptx" | wc -l) != 2 ]]; then
	echo "This check misses the two large parameters of its own sample; adapt it to the PTX of $NVCC." >&2
	exit 1
fi

found=$(large_parameters "${1:?name the PTX files}" "${@:2}")
if [[ -n $found ]]; then
	printf '%s\nPass whatever has over %d bytes by a reference that is written to, or keep it in global memory.\n' "$found" "$largest" >&2
	exit 1
fi
