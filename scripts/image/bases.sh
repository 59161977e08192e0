#!/usr/bin/env bash
# Makes stand-ins for the Dockerfile's three base images, unless the store has them:
# localhost/stand-in-{runtime,cuda,go}. Each has only what the Dockerfile may expect of
# the real one, so a package that it forgets to install is missed here too.
#
# Usage: NVCC=PATH scripts/image/bases.sh
# DEBIAN_MIRROR names another mirror than debootstrap's default.
set -euo pipefail
cd "$(dirname "$0")/../.."
source scripts/image/buildah.sh

# Each of these fills the container $1, whose files are in the folder $2.

runtime_base() {
	debootstrap --variant=minbase bookworm "$2" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
	rm -f "$2"/var/cache/apt/archives/*.deb "$2"/var/lib/apt/lists/*_*
	buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$1"
}

# The toolkit and its licence go where NVIDIA's packages put them. conda's toolkit comes
# with a host compiler, which is left out.
cuda_base() {
	local toolkit license cuda=$2/usr/local/cuda target
	toolkit=$(dirname "$(realpath "${NVCC:?}")")/..
	license=$(scripts/cuda-license.sh)
	buildah run "$1" sh -c 'apt-get update && apt-get install -y --no-install-recommends g++ && apt-get clean && rm -rf /var/lib/apt/lists/*'
	mkdir "$cuda"
	tar -C "$toolkit" --exclude='*-conda-*' -c bin nvvm targets | tar -C "$cuda" -x
	target=targets/$(ls "$cuda/targets")
	ln -s "$target/include" "$cuda/include"
	ln -s "$target/lib" "$cuda/lib64"
	install -D -m 644 "$license" "$2/usr/share/doc/cuda-cudart-stand-in/copyright"
	buildah config --env "PATH=/usr/local/cuda/bin:\$PATH" "$1"
}

go_base() {
	mkdir -p "$2/usr/local"
	cp -RL "$(go env GOROOT)" "$2/usr/local/go"
}

# stand_in NAME PARENT commits what NAME_base adds to the image PARENT.
stand_in() {
	local image=localhost/stand-in-$1 container
	if buildah inspect --type image "$image" &>/dev/null; then
		return
	fi
	container=$(buildah from --pull-never "$2")
	"$1_base" "$container" "$(buildah mount "$container")"
	buildah commit --quiet --rm "$container" "$image"
}

trap 'buildah rm --all >/dev/null' EXIT
stand_in runtime scratch
stand_in cuda localhost/stand-in-runtime
stand_in go scratch
