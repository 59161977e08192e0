#!/usr/bin/env bash
# Installs the linters into .toolchain/tools, where `make lint` looks.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/conda.sh

conda_install tools golangci-lint=2.12.2 clang-format=22.1 shellcheck actionlint=1.7
