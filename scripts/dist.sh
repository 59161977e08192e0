#!/usr/bin/env bash
# Packs what `make install` installs, with the docs and the deployment files, into
# dist/kiln-VERSION-linux-ARCH.tar.gz. `make dist` runs this.
set -euo pipefail
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo dev)}
name=kiln-$version-linux-$(uname -m)
mkdir -p dist
stage=$(mktemp -d "$PWD/dist/.stage.XXXXXX")
trap 'rm -rf "$stage"' EXIT

${MAKE:-make CUDA=1} install DESTDIR= PREFIX="$stage/$name"
for file in bin/kiln lib/libkiln_cuda.a include/kiln_cuda.h lib/pkgconfig/kiln-cuda.pc; do
	[[ -s $stage/$name/$file ]] || { echo "make install left no $file" >&2; exit 1; }
done
cp -R --parents LICENSE README.md docs deploy daemon/proving.proto "$stage/$name"

tar -C "$stage" --owner=0 --group=0 --numeric-owner --sort=name -czf "$stage/$name.tar.gz" "$name"
mv "$stage/$name.tar.gz" dist/
(cd dist && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
echo "dist/$name.tar.gz"
