#!/usr/bin/env bash
# Builds what the closed chain needs, and then tests or lints this module.
#
#   run.sh test [FLAG...]   the flags go to the test; -snap adds SnapDeals
#   run.sh lint
#
# All that takes long to build is kept, by version, in $KILN_CHAIN_CACHE.
set -euo pipefail
cd "$(dirname "$0")/../.."
source scripts/conda.sh

module=$PWD/lotus/chaintest
out=$PWD/build/chain
cache=${KILN_CHAIN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/kiln-chaintest}
ffi_module=github.com/filecoin-project/filecoin-ffi
lotus_module=github.com/filecoin-project/lotus
export CGO_ENABLED=1 GOWORK=off GOFLAGS="${GOFLAGS:-} -trimpath -buildvcs=false"

version() { go -C "$module" list -m -f '{{.Version}}' "$1"; }

# copy_module MODULE DIR makes a copy that can be changed.
copy_module() {
	go -C "$module" mod download "$1"
	rm -rf "$2"
	cp -R --no-preserve=mode "$(go -C "$module" list -m -f '{{.Dir}}' "$1")" "$2"
}

install_packages() {
	local package missing=()
	for package in gcc git pkg-config; do
		command -v "$package" >/dev/null || missing+=("$package")
	done
	((${#missing[@]})) || return 0
	if ((EUID)); then
		echo "Install these first: ${missing[*]}." >&2
		return 1
	fi
	apt-get update
	apt-get install --yes --no-install-recommends libc6-dev "${missing[@]}"
}

# filecoin-ffi's own script would download its library. This one has the FVM and no GPU code, and
# is barely optimised, which is what builds fastest and still runs a small chain.
build_ffi() (
	[[ ! -f $ffi/filcrypto.pc ]] || return 0
	copy_module "$ffi_module" "$ffi"
	local wanted found
	wanted=$(sed -n 's/^channel = "\(.*\)"$/\1/p' "$ffi/rust/rust-toolchain.toml")
	found=$(cargo --version 2>/dev/null | cut -d' ' -f2) || true
	if ! printf '%s\n' "$wanted" "$found" | sort --version-sort --check=quiet; then
		conda_install rust "rust=$wanted"
		PATH=$PWD/.toolchain/rust/bin:$PATH
	fi
	cd "$ffi/rust"
	rm rust-toolchain.toml
	mkdir src/bin
	cp "$module/testdata/header.rs" src/bin
	export CARGO_PROFILE_RELEASE_OPT_LEVEL=1 CARGO_PROFILE_RELEASE_LTO=off
	local flags=(--release --locked --target-dir target --no-default-features --features "fvm,c-headers")
	cargo build "${flags[@]}" --lib
	cargo run "${flags[@]}" --bin header
	mv filcrypto.h target/release/libfilcrypto.a ..
	rm -rf target
	printf 'Name: filcrypto\nVersion: 0\nDescription: filecoin-ffi\nLibs: -ldl -lm -lpthread\n' >../filcrypto.pc
)

patch_lotus() {
	[[ ! -d $patched ]] || return 0
	rm -rf "$cache"/lotus-*
	copy_module "$lotus_module" "$patched.new"
	GIT_CEILING_DIRECTORIES=$cache git -C "$patched.new" apply "$PWD/lotus/lotus.patch"
	mv "$patched.new" "$patched"
}

# make_key NAME ARGUMENT... runs kiln setup, unless an earlier run has finished that.
make_key() {
	[[ ! -f $keys/$1.made ]] || return 0
	rm -rf "$keys.new"
	"$out/kiln" setup "${@:2}" --params "$keys.new"
	mkdir -p "$keys"
	mv "$keys.new"/* "$keys"
	touch "$keys/$1.made"
}

# workspace NAME MODULE=DIR... writes a workspace in which this module has those in place.
workspace() {
	rm -f "$out/$1.work"
	GOWORK=$out/$1.work go work init "$module"
	local replacement
	for replacement in "${@:2}"; do
		GOWORK=$out/$1.work go work edit "-replace=$replacement"
	done
}

mkdir -p "$cache" "$out"
exec 9>"$cache/lock"
flock 9
install_packages
ffi=$cache/filecoin-ffi-$(version "$ffi_module")
patched=$cache/lotus-$(version "$lotus_module")-$(sha256sum lotus/lotus.patch | cut -c1-12)
keys=$cache/keys-1
build_ffi
workspace stock "$ffi_module=$ffi"

case ${1:-} in
lint)
	cd "$module"
	gofmt -s -d .
	go mod tidy -diff
	GOWORK=$out/stock.work go vet ./...
	GOWORK=$out/stock.work golangci-lint run ./...
	;;
test)
	shift
	go build -o "$out" ./cmd/kiln
	types=(window-post winning-post porep)
	[[ " $* " != *" -snap "* ]] || types+=(snap)
	for type in "${types[@]}"; do
		make_key "$type" --type "$type" --sector-size 2KiB --backend cpu
	done
	make_key srs srs --proofs 16
	patch_lotus
	workspace patched "$ffi_module=$ffi" "$lotus_module=$patched"
	cd "$module"
	GOWORK=$out/patched.work go build -ldflags=-s -o "$out" ./cmd/patched-worker
	GOWORK=$out/patched.work go build "$lotus_module/node" # the miner's part of the patch
	GOWORK=$out/stock.work go test -c -vet=off -ldflags=-s -o "$out" . ./standin
	exec 9>&-
	rm -rf "$out/logs"
	"$out/standin.test" -test.v
	"$out/chaintest.test" -test.v -test.timeout=60m -bin "$out" -keys "$keys" -logs "$out/logs" "$@"
	;;
*)
	echo "usage: $0 test [FLAG...] | lint" >&2
	exit 2
	;;
esac
