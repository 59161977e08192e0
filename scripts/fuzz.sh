#!/usr/bin/env bash
# Runs every fuzz target in turn, each for the given time (default 10s).
set -euo pipefail
cd "$(dirname "$0")/.."

git grep -E '^func Fuzz\w+\(' -- '*_test.go' | sed -E 's|/[^/]*:func (\w+).*| \1|' | while read -r dir target; do
	echo "== $dir $target"
	go test "./$dir" -run '^$' -fuzz "^$target\$" -fuzztime "${1:-10s}" </dev/null
done
