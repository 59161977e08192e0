# shellcheck shell=bash

# The images' store, and all else that these scripts keep. Go's ./... skips a folder
# whose name starts with an underscore, and this one holds a copy of GOROOT.
store=$(realpath -m "${IMAGE_DIR:-build/_image}")

# chroot and vfs need no container runtime and no overlay file system.
export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker
buildah() { command buildah --storage-driver vfs --root "$store/images" --runroot "$store/run" "$@"; }

if ((EUID != 0)) || ! type -P buildah debootstrap >/dev/null; then
	echo "This needs root, and Debian's packages buildah and debootstrap." >&2
	exit 1
fi
mkdir -p "$store"
