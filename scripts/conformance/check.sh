#!/usr/bin/env bash
# Compares a kiln binary with the reference. It needs neither Go nor Rust.
set -euo pipefail

usage() {
	cat >&2 <<'END'
usage: check.sh WORKDIR STEP...

  inputs            the reference's sectors and statements are the known ones
  digests           the reference's 20 circuits are the known ones
  kiln-proves       the reference accepts kiln's proof of each case
  real-data         the same for the 8 MiB C1 output in $KILN_REAL_DATA
  snap-8MiB         the same for an update of four partitions (a 4 GiB key)
  reference-keys    the same under keys from bellperson's generator
  reference-proves  kiln accepts bellperson's proof of each case, which is the known one
  same-keys         bellperson's generator makes kiln's PoSt keys from kiln's trapdoor
  aggregates        kiln's SnarkPack aggregates are the reference's, which are the known ones
  non-interactive   the reference's verify_seal accepts kiln's non-interactive PoRep (suits a card)
  keygen            only make the keys for reference-keys; uses no card
  full-size         the reference accepts kiln's proofs at 32 and 64 GiB (needs a card)

  KILN, REFERENCE   the two binaries (bin/kiln, build/reference/release/kiln-reference)
  AGGREGATOR        the reference's SnarkPack (kiln-reference-aggregate, beside REFERENCE)
  KILN_KEYS         a folder of development keys to use and add to (in WORKDIR)
  BACKEND           kiln's --backend (auto)
  CASES             a regular expression that selects cases by name (all)
  UPDATE=1          replace the known answers instead of comparing with them

Keys, inputs and the reference's answers stay in WORKDIR, and later runs reuse them.
END
	exit 2
}

(($# >= 2)) || usage
root=$(cd "$(dirname "$0")/../.." && pwd)
known=$root/internal/fil/conformance/testdata
kiln=$(realpath -m "${KILN:-$root/bin/kiln}")
reference=$(realpath -m "${REFERENCE:-$root/build/reference/release/kiln-reference}")
aggregator=$(realpath -m "${AGGREGATOR:-$reference-aggregate}")
real_data=$(realpath -m "${KILN_REAL_DATA:-$root/../shared/data}")
kiln_keys=$(realpath -m "${KILN_KEYS:-$1/kiln-keys}")
backend=${BACKEND:-auto}
export LC_ALL=C
mkdir -p "$1"
cd "$1"
shift

# shellcheck source=scripts/conformance/common.sh
source "$root/scripts/conformance/common.sh"
# shellcheck source=scripts/conformance/steps.sh
source "$root/scripts/conformance/steps.sh"

for step; do
	declare -F "step_${step//-/_}" >/dev/null || usage
done
for step; do
	echo "== $step"
	"step_${step//-/_}"
done
