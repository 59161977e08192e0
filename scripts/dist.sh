#!/usr/bin/env bash
# Packs what `make install` installs, with the docs, the deployment files and the
# licences, into dist/kiln-VERSION-linux-ARCH.tar.gz. `make dist` runs this.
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
scripts/dist-licenses.sh "$stage/$name/bin/kiln" "$stage/$name/licenses"

tar -C "$stage" --owner=0 --group=0 --numeric-owner --sort=name -czf "$stage/$name.tar.gz" "$name"
(cd "$stage" && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
mv "$stage/$name.tar.gz" "$stage/$name.tar.gz.sha256" dist/
echo "dist/$name.tar.gz"
