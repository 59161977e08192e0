#!/usr/bin/env bash
# Builds scripts/external, the example of package frontend and gnark/example in modules of their
# own, outside the checkout, that get kiln's last commit from a local git URL. They prove as pure Go
# and, if CUDA=1, with the cuda tag against `make install`. Run it as `make external`.
#
# KEEP=DIR keeps the programs and their input, for a machine with a card.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
module=github.com/kilnzk/kiln
commit=$(git rev-parse HEAD)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
out=${KEEP:-$work}
mkdir -p "$out" "$work/module/frontend" "$work/gnark"
out=$(realpath "$out")

go run ./cmd/kiln bench gen-vanilla --type window-post --sector-size 2KiB --output "$out/vanilla.json"
if [[ ${CUDA:-0} == 1 ]]; then
	${MAKE:-make} install PREFIX="$work/prefix"
fi

cd "$work/module"
cp "$checkout"/scripts/external/*.go .
cp "$checkout"/frontend/example_test.go frontend
export GOWORK=off GOPRIVATE=$module
export GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1
export GIT_CONFIG_KEY_0=url.file://$checkout.insteadOf GIT_CONFIG_VALUE_0=https://$module
go mod init example.com/external
go get "$module@$commit"
go mod tidy

CGO_ENABLED=0 go build -o "$out/external-go" .
"$out/external-go" cpu "$out/vanilla.json"
CGO_ENABLED=0 go test -v ./frontend

cd "$work/gnark"
cp "$checkout"/gnark/example/*.go .
go mod init example.com/gnark
# The gnark module alone brings the root at the version that it requires, which must compile it.
# If that version lacks a whole package, go get raises it without an error.
required=$(awk -v module=$module '$1 == module { print $2 }' "$checkout/gnark/go.mod")
if ! git -C "$checkout" merge-base --is-ancestor "${required##*-}" HEAD 2>/dev/null; then
	echo "This history lacks $required, which gnark/go.mod requires, so that version was not tried."
elif ! { go get "$module/gnark@$commit" && go build -mod=mod -o /dev/null . && [[ $(go list -m $module) == "$module $required" ]]; }; then
	echo "gnark/go.mod requires kiln $required: raise that to a version with the API that it uses." >&2
	exit 1
fi
go get "$module@$commit" "$module/gnark@$commit"
go mod tidy
go build -o "$out/gnark-go" .
"$out/gnark-go"

if [[ ${CUDA:-0} != 1 ]]; then
	echo "There is no CUDA toolkit, so the cuda tag was not tried."
	exit
fi
# Go's cache would otherwise keep the linker flags of an earlier run's prefix.
export CGO_CPPFLAGS=-DKILN_EXTERNAL_RUN=$RANDOM$RANDOM PKG_CONFIG_PATH=$work/prefix/lib/pkgconfig
go build -tags cuda -o "$out/gnark-cuda" .
go -C "$work/module" build -tags cuda -o "$out/external-cuda" .
if nvidia-smi -L 2>/dev/null | grep -q '^GPU'; then
	go -C "$work/module" test -tags cuda -v ./frontend
	"$out/gnark-cuda"
	"$out/external-cuda" cuda "$out/vanilla.json"
	exit
fi
echo "There is no card, so a CUDA build must fail unless it may take the CPU."
refuses() {
	local status=0
	"$@" || status=$?
	[[ $status == 1 ]]
}
refuses "$out/gnark-cuda"
refuses "$out/external-cuda" cuda "$out/vanilla.json"
refuses "$out/external-cuda" "" "$out/vanilla.json"
"$out/external-cuda" auto "$out/vanilla.json"
