#!/usr/bin/env bash
# Unpacks a tarball outside the checkout and proves with it, through the command
# and through the daemon, on a card if there is one.
#
# Usage: scripts/dist-check.sh dist/kiln-VERSION-linux-ARCH.tar.gz
set -euo pipefail

work=$(mktemp -d)
daemon=
trap '[[ -z $daemon ]] || kill "$daemon"; rm -rf "$work"' EXIT
tar -xzf "${1:?name a tarball}" -C "$work" --strip-components=1
cd "$work"
unset LD_LIBRARY_PATH
kiln=bin/kiln
circuit=(--type window-post --sector-size 2KiB)
serve=(--config "" --listen "unix://$work/kiln.sock" --params keys --allow-unpublished-keys --preload wpost-2k)

$kiln --version
cat REQUIREMENTS
grep -q 'glibc with GLIBC_2' REQUIREMENTS
# A release must run on the drivers that providers have.
grep -q 'driver 525' REQUIREMENTS
grep -q NVIDIA licenses/nvidia-cuda/EULA.txt
test -s licenses/github.com/consensys/gnark-crypto/LICENSE
for flag in $(PKG_CONFIG_PATH=lib/pkgconfig pkg-config --libs-only-l kiln-cuda); do
	[[ $flag != -lkiln* ]] || test -s "lib/lib${flag#-l}.a"
done

$kiln setup "${circuit[@]}" --params keys --backend auto
$kiln bench gen-vanilla "${circuit[@]}" --randomness "$(printf '%064d' 0)" --output vanilla.json
$kiln prove --vanilla vanilla.json --params keys --out proof --backend auto
$kiln verify --vanilla vanilla.json --params keys --proof proof

if ! $kiln doctor "${serve[@]}"; then
	# The daemon must say why it has no card, and must not take the CPU unasked.
	status=0
	timeout 60 $kiln daemon "${serve[@]}" 2>refusal || status=$?
	cat refusal
	[[ $status == 1 ]]
	grep -qE 'GPU|driver' refusal
	serve+=(--backend cpu)
fi

$kiln daemon "${serve[@]}" --log-level warn 2>daemon.log &
daemon=$!
until [[ -S kiln.sock ]]; do
	kill -0 "$daemon" 2>/dev/null || { daemon=; cat daemon.log; exit 1; }
	sleep 0.1
done
$kiln bench single --addr "unix://$work/kiln.sock" "${circuit[@]}" --params keys
kill "$daemon"
wait "$daemon"
daemon=
echo "The tarball works."
