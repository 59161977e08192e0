#!/usr/bin/env bash
# Runs the comparisons that need a card, or many cores, from binaries built elsewhere:
#
#   on-gpu.sh WORKDIR [TESTS]
#
# TESTS is build/tests/conformance.test, from `make gpu-tests`. check.sh describes
# the environment. bellperson's key generator takes longest, so it runs beside the
# rest.
set -euo pipefail

check() { "$(dirname "$0")/check.sh" "$work" "$@"; }

work=${1:?usage: on-gpu.sh WORKDIR [TESTS]}
export BACKEND=${BACKEND:-cuda}

check inputs
set -m # gives the generator a process group, so that all of it can be stopped
nice "$(dirname "$0")/check.sh" "$work" keygen &
generator=$!
set +m
trap 'kill -- -"$generator" 2>/dev/null || true' EXIT

if (($# > 1)); then
	KILN_REQUIRE_GPU=1 "$2" -test.v -test.run TestGPU
fi
check kiln-proves non-interactive real-data snap-8MiB
wait "$generator"
trap - EXIT
check reference-keys
