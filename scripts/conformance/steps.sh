# shellcheck shell=bash disable=SC2154
# The steps of check.sh, whose usage text describes them.

step_inputs() {
	local file
	quietly "$reference" inputs --sector-size 2KiB --out .
	for file in *-2KiB*.json; do
		compare "$file" "vanilla/$file.gz"
	done
	cat -- *-2KiB*.case >cases.jsonl
	compare cases.jsonl cases.jsonl
	"$reference" statements >statements.jsonl
	compare statements.jsonl statements.jsonl
	pass "$(wc -l <cases.jsonl) cases and $(wc -l <statements.jsonl) statements"
}

step_digests() {
	local name names=({porep,snap,window-post,winning-post}-{2KiB,8MiB,512MiB,32GiB,64GiB})
	mkdir -p digests
	for name in "${names[@]}"; do
		[[ -s digests/$name ]] ||
			"$reference" digest --type "${name%-*}" --sector-size "${name##*-}" >"digests/$name"
		pass "digested $name"
	done
	cat "${names[@]/#/digests/}" >circuits.jsonl
	compare circuits.jsonl circuits.jsonl
	pass "${#names[@]} circuits"
}

step_kiln_proves() {
	local name names
	names=$(cases)
	for name in $names; do
		load "$name"
		kiln_key
		kiln_proves "$name"
	done
}

# link_real FILE links a file of other people's into the work folder, if their folder exists.
link_real() {
	if [[ ! -d $real_data ]]; then
		echo "skipped $1: $real_data is absent; set KILN_REAL_DATA"
		return 1
	fi
	ln -sf "$real_data/$1" .
}

step_real_data() {
	selected porep-8MiB && link_real porep-8MiB.c1.bincode || return 0
	echo --type porep --c1 porep-8MiB.c1.bincode --registered-proof 6 --miner-id 1006 --sector-num 1498 \
		>porep-8MiB.flags
	load porep-8MiB
	kiln_key
	kiln_proves porep-8MiB
}

step_snap_8MiB() {
	selected snap-8MiB || return 0
	[[ -e snap-8MiB.flags ]] || quietly "$reference" inputs --sector-size 8MiB --type snap --out .
	load snap-8MiB
	kiln_key
	kiln_proves snap-8MiB
}

# One case for each key that bellperson makes. PoRep's takes it 20 CPU minutes, and
# SnapDeals' would take nearly as long to show nothing more.
reference_key_cases() {
	cases | grep -Fx -e window-post-2KiB-v1_1-3 -e winning-post-2KiB -e porep-2KiB-v1_1 ||
		fail "no case with a key from bellperson matches CASES=${CASES:-}"
}

step_keygen() {
	local name names
	names=$(reference_key_cases)
	for name in $names; do
		load "$name"
		reference_key
		pass "bellperson made the key for $name"
	done
}

step_reference_keys() {
	local name names
	names=$(reference_key_cases)
	for name in $names; do
		load "$name"
		reference_key
		kiln_proves "$name"
	done
}

step_reference_proves() {
	local name names r s
	names=$(cases)
	read -r r s <"$known/blinding.txt"
	for name in $names; do
		load "$name"
		kiln_key
		[[ -s $name.proof ]] ||
			quietly "$reference" prove "${flags[@]}" --params "$params" --r "$r" --s "$s" --out "$name.proof"
		quietly "$kiln" verify "${flags[@]}" --params "$params" --proof "$name.proof"
		compare "$key.vk" "keys/$type-$size.vk"
		if [[ -e $known/proofs/$name.proof || ${UPDATE:-} == 1 ]]; then
			compare "$name.proof" "proofs/$name.proof"
		else
			echo "$name has no known proof to compare with; UPDATE=1 makes this one it"
		fi
		pass "$name: kiln accepts bellperson's proof"
	done
}

step_same_keys() {
	local ours
	size=2KiB
	for type in window-post winning-post; do
		kiln_key
		ours=$key
		key_once same-keys "$reference" keygen --development
		cmp "$ours.params" "$key.params"
		cmp "$ours.vk" "$key.vk"
		sha256sum <"$key.params" | cut -d' ' -f1 >params.sha256
		compare params.sha256 "keys/$type-$size.params.sha256"
		pass "$type: kiln's key is bellperson's, byte for byte"
	done
}

# A WindowPoSt's last number counts its sectors: N-1, N and N+1. Cases of one circuit are
# neighbours, so that they share its key.
full_size_cases=(
	winning-post-32GiB winning-post-64GiB porep-32GiB porep-64GiB snap-32GiB snap-64GiB
	window-post-32GiB-{real,2348,2349,2350} window-post-64GiB-2301
)

step_full_size() {
	local name names
	names=$(printf '%s\n' "${full_size_cases[@]}" | select_cases)
	for name in $names; do
		write_full_size "$name" || continue
		load "$name"
		if [[ -e $(key_in "$kiln_keys").vk ]]; then
			kiln_key
		else
			# These keys take up to 58 GiB each, so one is kept at a time.
			[[ -e $(key_in full-size-key).vk ]] || rm -rf full-size-key
			kiln_key full-size-key
		fi
		kiln_proves "$name"
	done
	rm -rf full-size-key
}

# write_full_size CASE writes a case's vanilla proofs and flags.
write_full_size() {
	local type=${1%-??GiB*} size_index=3 input=--vanilla args sectors=()
	if [[ $1 == *-real ]]; then
		link_real window-post-32GiB.bincode || return
		echo --type window-post --vanilla window-post-32GiB.bincode --registered-proof 8 --miner-id 1000 >"$1.flags"
		return
	fi
	[[ $1 != *-64GiB* ]] || size_index=4
	case $type in
	porep) args=(--registered-proof $((5 + size_index)) --miner-id 1000 --sector-num 77) input=--c1 ;;
	snap) args=(--registered-proof "$size_index") ;;
	winning-post) args=(--registered-proof "$size_index" --miner-id 1000) ;;
	window-post) args=(--registered-proof $((10 + size_index)) --miner-id 1000) sectors=(--sectors "${1##*-}") ;;
	esac
	quietly "$kiln" bench gen-vanilla --type "$type" "${args[@]}" "${sectors[@]}" -o "$1.json"
	echo --type "$type" "${args[@]}" "$input" "$1.json" >"$1.flags"
}

# Each is seal-P-N: N simulated sectors of registered proof P.
simulated_batches=(seal-5-1 seal-5-2 seal-10-3 seal-8-1 seal-15-2)

step_aggregates() {
	local name proof sectors
	rm -rf aggregates
	mkdir aggregates
	for name in "${simulated_batches[@]}"; do
		IFS=- read -r _ proof sectors <<<"$name"
		quietly "$kiln" bench aggregate --registered-proof "$proof" --sectors "$sectors" --repeats 1 --keep "aggregates/$name"
		both_aggregate "$name" verify
	done
	name=porep-2KiB-ni type=porep size=2KiB
	quietly "$kiln" setup srs --proofs 13 --params "aggregates/$name"
	cp "$known/keys/porep-2KiB.vk" "$(key_in "aggregates/$name").vk"
	cp "$known/proofs/$name.proof" "aggregates/$name/proofs.bin"
	cp "$known/aggregates/$name.json" "aggregates/$name/sectors.json"
	both_aggregate "$name" verify-seal
}

# both_aggregate NAME VERIFY has each side aggregate the proofs in aggregates/NAME and verify
# the other's result. VERIFY is the reference's command, which must refuse another miner.
both_aggregate() {
	local dir=aggregates/$1 status=0
	local batch=(--params "$dir" --sectors "$dir/sectors.json")
	quietly "$kiln" aggregate "${batch[@]}" --proofs "$dir/proofs.bin" --out "$dir/kiln.bin"
	quietly "$aggregator" aggregate "${batch[@]}" --proofs "$dir/proofs.bin" --out "$dir/reference.bin"
	cmp "$dir/kiln.bin" "$dir/reference.bin"
	quietly "$kiln" aggregate verify "${batch[@]}" --proof "$dir/reference.bin"
	quietly "$aggregator" "$2" "${batch[@]}" --proof "$dir/kiln.bin"
	sed -E 's/("Miner": ?)/\19/' "$dir/sectors.json" >"$dir/another.json"
	"$aggregator" "$2" --params "$dir" --sectors "$dir/another.json" --proof "$dir/kiln.bin" >/dev/null || status=$?
	((status == 1)) || fail "$1: status $status from the reference for another miner"
	compare "$dir/reference.bin" "aggregates/$1.bin"
	pass "$1: both make the same $(wc -c <"$dir/kiln.bin") bytes, and accept them"
}

step_non_interactive() {
	local name=porep-2KiB-ni
	gzip -cd "$known/vanilla/$name.json.gz" >"$name.json"
	type=porep size=2KiB
	kiln_key
	[[ -e $params/v28-fil-inner-product-v1.srs ]] || quietly "$kiln" setup srs --proofs 13 --params "$params"
	quietly "$kiln" prove --c1 "$name.json" --aggregate --backend "$backend" --params "$params" --out "$name.aggregate"
	quietly "$aggregator" verify-seal --sectors "$known/aggregates/$name.json" --params "$params" --proof "$name.aggregate"
	pass "$name: the reference's verify_seal accepts kiln's $(wc -c <"$name.aggregate") bytes"
}
