# shellcheck shell=bash disable=SC2154
# What the steps of check.sh share. They run in its work folder.

fail() {
	echo "FAIL: $*" >&2
	exit 1
}

pass() {
	printf 'ok  %4d s  %s\n' "$SECONDS" "$*"
}

# quietly COMMAND... shows the command's output only if it fails.
quietly() {
	local output
	output=$("$@" 2>&1) || fail "$*"$'\n'"$output"
}

# compare FILE NAME checks FILE against the known answer NAME, which may be gzipped.
compare() {
	local answer=$known/$2
	if gzip -cdf "$answer" 2>/dev/null | cmp -s - "$1"; then
		return
	fi
	[[ ${UPDATE:-} == 1 ]] || fail "$PWD/$1 differs from $answer"
	mkdir -p "$(dirname "$answer")"
	if [[ $answer == *.gz ]]; then gzip -9nc "$1"; else cat "$1"; fi >"$answer"
}

# cases prints the selected ones of the 2 KiB cases.
cases() {
	cut -d\" -f4 "$known/cases.jsonl" | select_cases
}

select_cases() {
	grep -E -- "${CASES:-}" || fail "no case matches CASES=${CASES:-}"
}

# selected CASE is for the steps that have only one case, and says if it is left out.
selected() {
	[[ $1 =~ ${CASES:-} ]] && return
	echo "skipped $1: it does not match CASES"
	return 1
}

# load CASE sets type, size and flags: the arguments that both binaries take for it.
# It seals the 2 KiB sectors when the first of them is needed.
load() {
	[[ -e $1.flags ]] || quietly "$reference" inputs --sector-size 2KiB --out .
	read -ra flags <"$1.flags"
	type=${flags[1]}
	size=${1#"$type"-}
	size=${size%%-*}
}

# key_in DIR prints the path of the loaded case's key in DIR, less its extension.
key_in() {
	local entry
	entry=$(grep -F "\"type\":\"$type\",\"sector_size\":\"$size\"" "$known/circuits.jsonl")
	entry=${entry#*\"params_file\":\"}
	echo "$1/${entry%%.params*}"
}

# key_once DIR COMMAND... has COMMAND make the loaded case's key in DIR unless it is
# there, and sets params to the folder and key to the path. Both binaries write the .vk last.
key_once() {
	params=$1
	key=$(key_in "$1")
	shift
	[[ -e $key.vk ]] || quietly "$@" --type "$type" --sector-size "$size" --params "$params"
}

# kiln_key [DIR]
kiln_key() {
	key_once "${1:-$kiln_keys}" "$kiln" setup --backend "$backend"
}

reference_key() {
	key_once reference-keys "$reference" keygen
}

# kiln_proves CASE proves the loaded case under $params. The reference must accept the
# proof, and must refuse it for another statement.
kiln_proves() {
	local proof=$1.kiln.proof other status=0
	rm -f "$proof"
	quietly "$kiln" prove "${flags[@]}" --backend "$backend" --params "$params" --out "$proof"
	quietly "$reference" verify "${flags[@]}" --params "$params" --proof "$proof"
	read -ra other < <(another_statement)
	"$reference" verify "${other[@]}" --params "$params" --proof "$proof" >/dev/null || status=$?
	((status == 1)) || fail "$1: status $status from the reference for another statement"
	pass "$1: the reference accepts kiln's $(wc -c <"$proof") bytes under $params"
}

# another_statement prints the loaded flags with one public value changed.
another_statement() {
	local flag=--randomness value
	value=$(printf '01%062d' 0)
	case $type in
	porep) flag=--miner-id value=999 ;;
	snap) flag=--comm-r-old ;;
	esac
	echo "${flags[*]}" | sed -E "s/ $flag [0-9a-f]+//; s/\$/ $flag $value/"
}
