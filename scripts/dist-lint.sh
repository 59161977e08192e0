#!/usr/bin/env bash
# Lints the Dockerfile, the compose file and the systemd unit. A linter that is not
# installed is skipped, and named.
set -euo pipefail
cd "$(dirname "$0")/.."

have() { command -v "$1" >/dev/null || { echo "Skipped: $1 is not installed." >&2; return 1; }; }

if have hadolint; then
	hadolint Dockerfile
fi

if have docker-compose; then
	docker-compose --file deploy/compose.yaml config --quiet
fi

if have systemd-analyze; then
	# verify wants the program to exist, and only warns of an unknown setting.
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	sed 's|=/usr/local/bin/kiln|=/bin/true|' deploy/kiln.service >"$work/kiln.service"
	systemd-analyze verify "$work/kiln.service" 2>&1 | tee "$work/findings"
	if grep -q kiln.service "$work/findings"; then
		exit 1
	fi
fi
