#!/usr/bin/env bash
# Measures the figures of docs/performance.md, with a part for each of its sections.
#
# Usage: scripts/measure.sh KEYS OUT [PART...]
#
# The parts are seal, derive, disk, snap, mixed, post, daemon, peer, gnark and cpu; the default is all. KEYS
# keeps development keys between runs, in a folder for each type, which may be a link to another disk.
# At 32 GiB they take about 240 GiB. The part disk copies the seal key to KEYS/disk, and fills all but
# 16 GiB of the RAM with a file in /dev/shm, so give it a host of its own. OUT gets each run's command
# and output. A run that fails is named, the others go on, and the exit status is 1.
#
# The programs come from $BIN (bin), so the host needs no Go. Build them with
#   make build gnark-bench peer && cp build/peer/{peer,libpeer.so} bin
#   go -C lotus/chaintest build -o ../../bin/ ./cmd/drive-worker
#   go test -c -o bin/ ./internal/fil/sector
#   cargo install --locked --path scripts/conformance/aggregate --root .
# PROVERS=kiln,icicle,cpu adds gnark's provers. For a quick trial without a card, set SIZE=2KiB,
# BACKEND=cpu and MAX_LOG_SIZE=18, which caps gnark's circuits.
set -uo pipefail

keys=${1:?name a folder for the keys} out=${2:?name a folder for the reports}
shift 2
all_parts=(seal derive disk snap mixed post daemon peer gnark cpu)
parts=("${@:-${all_parts[@]}}")
for part in "${parts[@]}"; do
	[[ " ${all_parts[*]} " == *" $part "* ]] || { echo "There is no part $part, only: ${all_parts[*]}" >&2; exit 2; }
done
bin=${BIN:-bin} size=${SIZE:-32GiB} backend=${BACKEND:-cuda}
kiln=$bin/kiln

mkdir -p "$keys" "$out" && work=$(mktemp -d) && mkdir "$work/keys" || exit
addr=unix://$work/kiln.sock ballast=/dev/shm/kiln-ballast-$$ daemon='' failed=()
trap 'stop_daemon; rm -rf "$work" "$ballast"' EXIT

# run NAME COMMAND...
run() {
	echo "$1" >&2
	{ echo "\$ ${*:2}" && "${@:2}"; } >"$out/$1.txt" 2>&1 && return
	failed+=("$1")
	return 1
}

# need TYPE... makes the keys that are missing, and links them into one folder.
need() {
	local type derived
	for type; do
		derived=--derived
		[[ $type != window-post ]] || derived=--derived=false
		compgen -G "$keys/$type/*.params" >/dev/null ||
			run "setup-$type" "$kiln" setup --type "$type" --sector-size "$size" --backend "$backend" "$derived" --params "$keys/$type" || return
		ln -sf "$(realpath "$keys/$type")"/v28-* "$work/keys"
	done
	sync # Writing a new key back would slow the runs.
}

# bench NAME COMMAND FLAG... proves in process. A later --vram-limit overrides this one.
bench() { run "$1" "$kiln" bench "$2" --sector-size "$size" --params "$work/keys" --backend "$backend" --vram-limit 78GiB "${@:3}"; }

# remote NAME COMMAND FLAG... proves through the daemon.
remote() { run "$1" "$kiln" bench "$2" --sector-size "$size" --params "$work/keys" --addr "$addr" "${@:3}"; }

# start_daemon NAME FLAG... returns when the daemon answers.
start_daemon() {
	"$kiln" daemon --config "" --backend "$backend" --params "$work/keys" --allow-unpublished-keys --listen "$addr" "${@:2}" 2>"$out/$1.log" &
	daemon=$!
	until "$kiln" status --addr "$addr" &>/dev/null; do
		kill -0 "$daemon" 2>/dev/null || { daemon='' && failed+=("$1") && return 1; }
		sleep 0.2
	done
}

stop_daemon() {
	[[ -z $daemon ]] || { kill "$daemon" && wait "$daemon"; }
	daemon=''
}

# For docs/waterfall.png, open OUT/waterfall.html with
#   chromium --headless --hide-scrollbars --window-size=1280,900 --force-device-scale-factor=1.5 --screenshot
part_seal() {
	need porep || return
	bench seal-7850MiB batch -c 4 -j 4 --kernel-set consumer --vram-limit 7850MiB
	for vram in 9900MiB 11GiB 23GiB; do
		bench "seal-$vram" batch -c 7 -j 4 --kernel-set consumer --vram-limit "$vram" --timeline "$out/seal-$vram.timeline"
	done
	bench seal-78GiB batch -c 5 -j 3 --html "$out/waterfall.html"
	bench seal-single single
	bench seal-plain batch -c 2 -j 2 --plain-keys
}

part_derive() {
	need porep || return
	local derived=$keys/porep/again
	run derive "$kiln" params derive --type porep --sector-size "$size" --params "$work/keys" --backend "$backend" \
		--kernel-set consumer --vram-limit 9900MiB --out "$derived" && run derive-equal cmp --ignore-initial=160 "$derived" "$keys"/porep/*.derived
	rm -f "$derived"
}

part_disk() {
	need porep && mkdir -p "$keys/disk" && cp --update "$keys"/porep/v28-* "$keys/disk" && sync || return
	local spare_kib file
	for file in "$keys"/disk/*; do
		dd if="$file" iflag=nocache count=0 status=none
	done
	run disk-rate dd if="$(echo "$keys"/disk/*.derived)" of=/dev/null bs=8M count=512 iflag=nocache
	spare_kib=$(awk '/^MemAvailable/ { print $2 - 16 * 1024 * 1024 }' /proc/meminfo)
	((spare_kib <= 0)) || run disk-ballast fallocate --length "${spare_kib}KiB" "$ballast" || return
	bench disk-23GiB batch -c 12 -j 4 --params "$keys/disk" --kernel-set consumer --vram-limit 23GiB --timeline "$out/disk-23GiB.timeline"
	bench disk-11GiB batch -c 8 -j 4 --params "$keys/disk" --kernel-set consumer --vram-limit 11GiB --timeline "$out/disk-11GiB.timeline"
	rm -f "$ballast"
}

part_snap() { bench snap batch -t snap -c 3 -j 3 --params ""; }

part_mixed() {
	need porep window-post winning-post || return
	bench mixed stress --kernel-set consumer --vram-limit 9900MiB \
		--saturate porep=2 --rate window-post=1/20s --rate winning-post=1/1s --distinct 2 --duration 35s --timeline "$out/mixed.timeline"
}

part_post() {
	need winning-post && bench winning-post batch -t winning-post -c 40
	need window-post || return
	bench window-post batch -t window-post -c 3 -j 3
	bench window-post-23GiB single -t window-post --kernel-set consumer --vram-limit 23GiB
}

# Kills the prover a third of the way into 27 s of WinningPoSts, and reloads after two thirds.
stress_through_restarts() {
	"$kiln" bench stress --sector-size "$size" --params "$work/keys" --addr "$addr" --saturate porep=3 --rate winning-post=1/500ms --duration 27s &
	local stress=$! status=0
	until grep -q ' done at ' "$out/daemon-restarts.txt" || ! kill -0 "$stress"; do sleep 0.1; done
	sleep 9 && pkill -KILL -P "$daemon" && sleep 9 && "$kiln" reload --addr "$addr" || status=1
	wait "$stress" && return "$status"
}

part_daemon() {
	need porep window-post winning-post || return
	start_daemon daemon --vram-limit 78GiB || return
	remote daemon-seal batch -c 5 -j 3
	remote daemon-winning-post batch -t winning-post -c 40
	run daemon-restarts stress_through_restarts
	run worker-seal "$bin/drive-worker" -kiln "$kiln" -addr "$addr" -sector-size "$size" -task porep -count 4
	run worker-window-post "$bin/drive-worker" -kiln "$kiln" -addr "$addr" -sector-size "$size" -task window-post -count 2
	stop_daemon
}

part_peer() {
	run peer-kernels "$bin/peer" --only kernels --repeats 1 --msm 20,22,24,27 --ntt 24,27
}

# gnark CIRCUIT CURVE LOG_SIZE FLAG...
gnark() {
	local log_size=$(($3 < ${MAX_LOG_SIZE:-$3} ? $3 : ${MAX_LOG_SIZE:-$3}))
	run "gnark-$1-$2-$3${label:+-$label}" "$bin/kiln-gnark-bench" -circuit "$1" -curve "$2" -log-size "$log_size" \
		-keys "$keys/gnark" -backend "$backend" -provers "${PROVERS:-kiln}" "${@:4}"
}

part_gnark() {
	gnark poseidon bls12-381 10 -runs 21 -sustain 100ms
	gnark merkle bls12-381 14 -runs 21 -sustain 100ms
	gnark keccak bls12-381 20 -runs 3 -sustain 0
	gnark eddsa bls12-381 20 -runs 3 -sustain 0
	gnark lookup bls12-381 20 -runs 3 -sustain 0
	for curve in bls12-381 bn254; do
		for circuit in sha256 merkle poseidon ecdsa; do
			gnark "$circuit" "$curve" 21 -runs 5 -sustain 500ms
		done
		label=keys gnark merkle "$curve" 18 -provers ""
		label=cold gnark merkle "$curve" 18 -cold -provers kiln
		label=cold-cpu gnark merkle "$curve" 18 -cold -provers cpu
	done
	gnark merkle bn254 24 -runs 1 -sustain 0
}

part_cpu() {
	for type in porep snap window-post winning-post; do
		run "witness-$type" "$kiln" bench synth-only -t "$type" --sector-size "$size" --threads 1 -i 3
	done
	run sectors "$bin/sector.test" -test.run '^$' -test.bench Partition -test.benchtime 1x -sectors 2349 -read-timeout 2s
	run aggregate "$kiln" bench aggregate --keep "$work/batch" &&
		run aggregate-reference "$bin/kiln-reference-aggregate" aggregate --params "$work/batch" --sectors "$work/batch/sectors.json" \
			--proofs "$work/batch/proofs.bin" --out "$work/reference.bin" --repeats 2 &&
		run aggregate-equal cmp "$work/batch/aggregate.bin" "$work/reference.bin"
}

run host sh -c "\"\$0\" version && lscpu && free -g && { ! command -v nvidia-smi || nvidia-smi; }" "$kiln" || { cat "$out/host.txt" >&2; exit 1; }
for part in "${parts[@]}"; do
	"part_$part"
done
((${#failed[@]} == 0)) || { echo "These failed; see their files in $out: ${failed[*]}" >&2; exit 1; }
