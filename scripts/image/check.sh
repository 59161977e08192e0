#!/usr/bin/env bash
# Proves in the image of build.sh as its own user, through the command and through the
# daemon, and runs its health check. The mounts are those of deploy/compose.yaml. It
# proves on the CPU, since only a container engine brings the driver into an image.
set -euo pipefail
cd "$(dirname "$0")/../.."
source scripts/image/buildah.sh

image=localhost/kiln:dev
work=$(mktemp -d)
container=$(buildah from --pull-never $image)
daemon=
trap '[[ -z $daemon ]] || { kill "$daemon"; wait; }; buildah rm "$container" >/dev/null; rm -rf "$work"' EXIT

fail() { echo "The image does not work: $1." >&2; cat "$work"/*.log >&2; exit 1; }

# setting FIELD prints a list in the image's configuration, one item a line.
setting() { buildah inspect --type image --format "{{range .Docker.Config.$1}}{{println .}}{{end}}" $image; }
read -rd '' -a entrypoint < <(setting Entrypoint) || true
read -rd '' -a command < <(setting Cmd) || true
read -rd '' -a health < <(setting Healthcheck.Test) || true

inside() {
	buildah run --workingdir /work --volume "$work/files:/work" --volume "$work/socket:/run/curio" \
		--volume "$work/files/keys:/data/zk/params:ro" --volume "$work/kiln.toml:/data/zk/cuzk.toml:ro" \
		"$container" -- "$@" </dev/null
}
kiln() { inside "${entrypoint[@]}" "$@"; }
healthy() { inside "${health[@]:1}" &>"$work/health.log"; } # the first item is CMD

install -d -o 10001 -g 10001 "$work"/files{,/keys}
node_group=10002 # of a Curio that is not root
install -d -o 10001 -g $node_group -m 2750 "$work/socket"
install -m 644 /dev/stdin "$work/kiln.toml" <<'END'
daemon.socket_mode = "0660"
gpus.backend = "cpu"
srs.allow_unpublished_keys = true
srs.preload = ["wpost-2k"]
logging.timeline = false
END
touch "$work/daemon.log"

[[ $(inside id -u) == 10001 ]] || fail "its user is not 10001"
! inside test -w /usr/local/bin/kiln 2>/dev/null || fail "its user has root's rights"
inside test -w /var/cache/kiln || fail "its user cannot write the cache of key digests"
[[ $(kiln --version) == *'(CUDA)' ]] || fail "its kiln has no kernels"

circuit=(--type window-post --sector-size 2KiB)
keys=(--params /data/zk/params)
kiln setup "${circuit[@]}" --params keys --backend cpu
kiln bench gen-vanilla "${circuit[@]}" --output vanilla.json
kiln prove --vanilla vanilla.json "${keys[@]}" --backend cpu --out proof
kiln verify --vanilla vanilla.json "${keys[@]}" --proof proof

! healthy || fail "its health check passes without a daemon"
# The signal must reach the daemon itself, as an engine's does, and not buildah.
# shellcheck disable=SC2016
inside sh -c 'echo $$ >pid && exec "$@"' sh "${entrypoint[@]}" "${command[@]}" 2>"$work/daemon.log" &
runner=$!
until grep -q msg=ready "$work/daemon.log"; do
	kill -0 $runner 2>/dev/null || fail "its daemon exited"
	sleep 0.5
done
daemon=$(<"$work/files/pid")
healthy || fail "its health check fails with a daemon that is ready"
[[ $(stat -c %a:%g "$work/socket/cuzk.sock") == "660:$node_group" ]] || fail "its socket is closed to the folder's group"
kiln bench single --addr unix:///run/curio/cuzk.sock "${circuit[@]}" "${keys[@]}"

kill "$daemon"
daemon=
wait $runner || fail "its daemon did not exit cleanly on SIGTERM"
! healthy || fail "its health check passes after the daemon has stopped"
echo "The image works."
