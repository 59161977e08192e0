#!/usr/bin/env bash
# Runs every comparison with Filecoin's reference implementation, for `make conformance`.
# It needs Rust and bin/kiln. GOTAGS=cuda adds the tests on a card.
set -euo pipefail
cd "$(dirname "$0")/../.."

if ! command -v cargo >/dev/null; then
	echo "the reference is written in Rust: install a recent cargo" >&2
	exit 1
fi
target=$(realpath -m "${CARGO_TARGET_DIR:-build/reference}")
cargo build --release --locked --manifest-path scripts/conformance/Cargo.toml --target-dir "$target"
export REFERENCE=$target/release/kiln-reference

# The reference's answers take over an hour of CPU time, and are kept for as long as
# the harness stays the same. What kiln made is not, since kiln is under test.
work=build/conformance/$(sha256sum <"$REFERENCE" | cut -c1-12)
rm -rf "$work/kiln-keys"

scripts/conformance/check.sh "$work" inputs same-keys kiln-proves real-data reference-keys reference-proves aggregates digests
KILN_CONFORMANCE=1 "${GO:-go}" test -tags "${GOTAGS:-}" -count=1 -p 1 -timeout 0 ./internal/fil/conformance ./internal/fil/...
