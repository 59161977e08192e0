#!/usr/bin/env bash
# Builds kiln, simulates a 2 KiB sector, makes a development key, proves, and
# verifies. Run it as `make demo`. TYPE=porep, snap, window-post or winning-post
# chooses the proof.
set -euo pipefail
cd "$(dirname "$0")/.."

# Building for this machine's cards alone is several times quicker.
cards=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
	tr -d . | awk '/^[0-9]+$/ && $1 >= 75' | sort -u | paste -sd ';') || cards=

if [[ -z $cards ]]; then
	where="the CPU, as there is no NVIDIA card of compute capability 7.5 or later"
elif [[ ${CUDA:-0} != 1 ]]; then
	where="the CPU, as there is no CUDA toolkit (scripts/install-cuda.sh installs one)"
elif ! command -v cmake >/dev/null || ! command -v pkg-config >/dev/null; then
	where="the CPU, as the GPU build needs cmake and pkg-config"
else
	where="the GPU"
fi

if [[ $where == "the GPU" ]]; then
	backend=cuda type=${TYPE:-porep}
	build=(CUDA_ARCH="$cards" BUILD_DIR="build/cuda-${cards//;/-}")
else
	# A PoRep has over a hundred times the constraints, and takes minutes on a few cores.
	backend=cpu type=${TYPE:-window-post}
	build=(CUDA=0)
fi

kiln() {
	printf '\n$ bin/kiln %s\n' "$*"
	bin/kiln "$@"
}

echo "The demo runs on $where."
${MAKE:-make} --no-print-directory build "${build[@]}"

dir=build/demo/$type
circuit=(--type "$type" --sector-size 2KiB)
input=(--vanilla "$dir/vanilla.json")
[[ $type != porep ]] || input=(--c1 "$dir/c1.json")
mkdir -p "$dir"

kiln bench gen-vanilla "${circuit[@]}" --output "${input[1]}"
if ! compgen -G "$dir/keys/*.vk" >/dev/null; then
	rm -rf "$dir/keys"
	kiln setup "${circuit[@]}" --params "$dir/keys" --backend $backend
fi
kiln prove "${input[@]}" --params "$dir/keys" --backend $backend --out "$dir/proof.bin"
kiln verify "${input[@]}" --params "$dir/keys" --proof "$dir/proof.bin"

printf '\nProved and verified a 2 KiB %s on %s.\n' "$type" "$where"
