#!/usr/bin/env bash
# Runs the formatters' checks and the linters. scripts/install-tools.sh installs them.
set -euo pipefail
cd "$(dirname "$0")/.."

# sources PATTERN... lists the files that git does not ignore, for xargs -0.
sources() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

unformatted=$(sources '*.go' | xargs -0 gofmt -s -l)
if [[ -n $unformatted ]]; then
	printf 'Run gofmt -s -w on:\n%s\n' "$unformatted" >&2
	exit 1
fi

set -x
go mod tidy -diff
go vet ./...
golangci-lint run ./...
sources '*.cu' '*.cuh' '*.h' '*.hpp' '*.cpp' | xargs -0 clang-format --dry-run --Werror
sources '*.sh' .ci/run | xargs -0 shellcheck --external-sources
actionlint
go run ./scripts/api api.txt
scripts/dist-lint.sh
