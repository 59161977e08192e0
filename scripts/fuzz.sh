#!/usr/bin/env bash
# Runs every fuzz target in turn, each for the given time (default 10s). A second
# argument is a regular expression that picks targets by "FOLDER NAME".
set -euo pipefail
cd "$(dirname "$0")/.."
time=${1:-10s} log=$(mktemp)
trap 'rm -f "$log"' EXIT

# Unbounded, the shrinking of one interesting input can take a short run's whole time.
fuzz() { go test "./$1" -run '^$' -fuzz "^$2\$" -fuzztime "$time" -fuzzminimizetime 20x </dev/null | tee "$log"; }

# On a busy machine, Go now and then reports the end of the time as a failure.
ended_badly() { grep -qx ' *context deadline exceeded' "$log" && ! grep -q 'Failing input' "$log"; }

git grep -E '^func Fuzz\w+\(' -- '*_test.go' | sed -E 's|/[^/]*:func (\w+).*| \1|' | grep -E "${2:-.}" | while read -r dir target; do
	echo "== $dir $target"
	fuzz "$dir" "$target" || { ended_badly && fuzz "$dir" "$target"; }
done
