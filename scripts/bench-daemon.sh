#!/usr/bin/env bash
# Compares the sustained rate through the daemon with the rate in process. Both
# come from `kiln bench timeline`, so they share one definition of steady state.
#
# Usage: scripts/bench-daemon.sh KEYS OUT
#
# KEYS is a folder that has the key or gets a development one (44 GiB for a 32 GiB
# PoRep), and OUT gets the reports and logs. The variables below choose the
# workload. BASELINE names the --timeline file of the same batch run in process,
# which is then not repeated.
set -euo pipefail

keys=${1:?name a folder for the key} out=${2:?name a folder for the reports}
kiln=${KILN:-bin/kiln}
circuit=(--type "${TYPE:-porep}" --sector-size "${SIZE:-32GiB}")
batch=(bench batch "${circuit[@]}" --params "$keys" -c "${COUNT:-5}" -j "${CONCURRENCY:-3}")
backend=(--backend "${BACKEND:-cuda}")

mkdir -p "$out"
work=$(mktemp -d)
daemon=
trap '[[ -z $daemon ]] || kill "$daemon"; rm -rf "$work"' EXIT

if ! compgen -G "$keys/*.params" >/dev/null; then
	"$kiln" setup "${circuit[@]}" "${backend[@]}" --params "$keys"
fi

"$kiln" daemon --config "" "${backend[@]}" --params "$keys" --allow-unpublished-keys \
	--listen "unix://$work/kiln.sock" 2>"$out/daemon.log" &
daemon=$!
until [[ -S $work/kiln.sock ]]; do
	kill -0 "$daemon" 2>/dev/null || { daemon=; cat "$out/daemon.log" >&2; exit 1; }
	sleep 0.1
done
"$kiln" "${batch[@]}" --addr "unix://$work/kiln.sock" --json-file "$out/daemon.json"
"$kiln" status --addr "unix://$work/kiln.sock"
"$kiln" bench metrics --addr "unix://$work/kiln.sock" >"$out/daemon.metrics"
grep VmHWM "/proc/$daemon/status" "/proc/$(pgrep -P "$daemon")/status"
kill "$daemon"
wait "$daemon"
daemon=
grep -v -e ',warm-up-' -e ',KEY_LOAD,' "$out/daemon.log" >"$out/daemon.timeline"

if [[ -z ${BASELINE:-} ]]; then
	BASELINE=$out/process.timeline
	"$kiln" "${batch[@]}" "${backend[@]}" --timeline "$BASELINE" --json-file "$out/process.json"
fi

# The steady state comes first in the report.
rate() { "$kiln" bench timeline "$1" --json | awk -F '[:,]' '/"seconds_per_partition"/ && !seen++ { print $2 }'; }
in_process=$(rate "$BASELINE")
through_daemon=$(rate "$out/daemon.timeline")
awk -v a="$in_process" -v b="$through_daemon" 'BEGIN {
	printf "seconds a partition: %.4f in process, %.4f through the daemon (%+.1f%%)\n", a, b, 100 * (b / a - 1)
}'
