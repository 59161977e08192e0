# shellcheck shell=bash

# conda_install NAME PACKAGE... makes .toolchain/NAME hold those packages of
# conda-forge, unless it already does.
conda_install() {
	local prefix=$PWD/.toolchain/$1 client
	shift
	if [[ -f $prefix/.packages && $(<"$prefix/.packages") == "$*" ]]; then
		return
	fi
	if ! client=$(command -v micromamba || command -v mamba || command -v conda); then
		echo "This needs micromamba, mamba or conda on the PATH. micromamba is a single file; see mamba.readthedocs.io." >&2
		return 1
	fi
	rm -rf "$prefix"
	"$client" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
	echo "$*" >"$prefix/.packages"
}
