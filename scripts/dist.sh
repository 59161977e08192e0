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
cp -R --parents LICENSE README.md CHANGELOG.md CONTRIBUTING.md SECURITY.md docs deploy daemon/proving.proto "$stage/$name"
scripts/dist-licenses.sh "$stage/$name/bin/kiln" "$stage/$name/licenses"

# The toolkit decides the least driver, and this machine the least C libraries.
cuda=$("${NVCC:?}" --version | sed -n 's/.*release \([0-9.]*\),.*/\1/p')
case $cuda in
12.*) driver=525 ;;
13.*) driver=580 ;;
*) driver="that supports CUDA $cuda" ;;
esac
newest() { objdump -T "$stage/$name/bin/kiln" | grep -oE "$1_[0-9.]+" | sort -V | tail -n 1; }
cat >"$stage/$name/REQUIREMENTS" <<END
This kiln was built with CUDA $cuda. It needs no toolkit, but at least:
an NVIDIA driver $driver,
a glibc with $(newest GLIBC), and a libstdc++ with $(newest GLIBCXX).
END

tar -C "$stage" --owner=0 --group=0 --numeric-owner --sort=name -czf "$stage/$name.tar.gz" "$name"
(cd "$stage" && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
mv "$stage/$name.tar.gz" "$stage/$name.tar.gz.sha256" dist/
echo "dist/$name.tar.gz"
