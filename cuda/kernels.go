//go:build cuda

package cuda

// #include "kiln_cuda.h"
import "C"

import (
	"slices"
	"unsafe"

	"github.com/kilnzk/kiln/internal/device"
)

func ptr(p device.Ptr) C.kiln_ptr { return C.kiln_ptr(p) }

func u32(n int) C.uint32_t { return C.uint32_t(n) }

func cScalar(words [4]uint64) C.kiln_scalar { return *(*C.kiln_scalar)(unsafe.Pointer(&words)) }

// cInteger takes a scalar out of Montgomery form.
func cInteger(curve device.Curve, s device.Scalar) C.kiln_scalar {
	var words [4]uint64
	slices.Reverse(curve.Integer(s).FillBytes(device.Bytes(words[:])))
	return cScalar(words)
}

// cGroup numbers a group within its curve.
func cGroup(group device.Group) C.int { return C.int(group.Degree() - 1) }

func cTwiddles(t device.RootTable) C.kiln_twiddles {
	return C.kiln_twiddles{table: ptr(t.Table), low_bits: u32(t.LowBits), high_bits: u32(t.HighBits), twist_bits: u32(t.TwistBits)}
}

func cBatch(b device.Batch) C.kiln_batch {
	return C.kiln_batch{
		first: u32(b.First), count: u32(b.Count),
		first_bit: u32(b.FirstBit), bits: u32(b.Bits), windows: u32(b.Windows),
		side: u32(b.Side), affine: C.uint32_t(flag(b.Affine)), joined: C.uint32_t(flag(b.Joined)), affine_lines: C.uint32_t(flag(b.AffineLines)),
	}
}

func cDigits(d device.Digits) C.kiln_digits {
	return C.kiln_digits{prepared: ptr(d.Prepared), spill: ptr(d.Spill), spill_words: u32(d.SpillWords)}
}

func cScalars(curve device.Curve, s device.Scalars) C.kiln_scalars {
	return C.kiln_scalars{
		a: ptr(s.A), b: ptr(s.B), selection: ptr(s.Selection), count: u32(s.Count),
		a_scale: cInteger(curve, s.AScale), b_scale: cInteger(curve, s.BScale),
	}
}

func (s *stream) ProbeField(curve device.Curve, field device.Field, results, pairs device.Ptr, count int) {
	s.enqueue("probe a field", func() C.int {
		return C.kiln_field_probe(s.on(curve), C.int(field), ptr(results), ptr(pairs), u32(count))
	})
}

func (s *stream) ProbeWide(curve device.Curve, tensor bool, results, operands device.Ptr, count int) {
	s.enqueue("probe wide products", func() C.int {
		return C.kiln_wide_probe(s.on(curve), flag(tensor), ptr(results), ptr(operands), u32(count))
	})
}

func (s *stream) ProbeDivstep(cases device.Ptr, count int) {
	s.enqueue("probe a division step", func() C.int { return C.kiln_divstep_probe(s.c, ptr(cases), u32(count)) })
}

func (s *stream) ProbeInverse(field device.Field, values device.Ptr, count int) {
	s.enqueue("probe an inverse", func() C.int {
		return C.kiln_inverse_probe(s.c, C.int(field), ptr(values), u32(count))
	})
}

func (s *stream) ProbeWarp(results, values device.Ptr, count int) {
	s.enqueue("probe a warp", func() C.int { return C.kiln_warp_probe(s.c, ptr(results), ptr(values), u32(count)) })
}

func (s *stream) ProbeMatrices(product, factors device.Ptr) {
	s.enqueue("probe the tensor cores", func() C.int { return C.kiln_matrix_probe(s.c, ptr(product), ptr(factors)) })
}

func cRange(r device.PointRange) C.kiln_point_range {
	return C.kiln_point_range{points: ptr(r.Points), first: u32(r.First), end: u32(r.End)}
}

func (s *stream) DecodePoints(d device.Decoding) {
	s.enqueue("decode points", func() C.int {
		return C.kiln_decode_points(s.on(d.Group.Curve()), cGroup(d.Group), ptr(d.Encoded), u32(d.First), u32(d.Count), ptr(d.Selection),
			cRange(d.Members), cRange(d.Others), flag(d.Identities), ptr(d.FirstBad))
	})
}

func (s *stream) EncodePoints(group device.Group, points device.Ptr, count int) {
	s.enqueue("encode points", func() C.int { return C.kiln_encode_points(s.on(group.Curve()), cGroup(group), ptr(points), u32(count)) })
}

func (s *stream) FixedBaseTable(group device.Group, table, bases device.Ptr, bits int) {
	s.enqueue("tabulate a generator", func() C.int {
		return C.kiln_fixed_base_table(s.on(group.Curve()), cGroup(group), ptr(table), ptr(bases), u32(bits))
	})
}

func (s *stream) FixedBaseMultiply(group device.Group, dst, scalars device.Ptr, count int, table device.Ptr, bits int, scratch device.Ptr) {
	s.enqueue("multiply a generator", func() C.int {
		return C.kiln_fixed_base_multiply(s.on(group.Curve()), cGroup(group), ptr(dst), ptr(scalars), u32(count), ptr(table), u32(bits), ptr(scratch))
	})
}

func (s *stream) FillTwiddles(twiddles device.RootTable, root device.Scalar) {
	s.enqueue("tabulate twiddles", func() C.int { return C.kiln_ntt_twiddles(s.on(twiddles.Curve), cTwiddles(twiddles), cScalar(root)) })
}

func (s *stream) NTT(values device.Ptr, t device.Transform) {
	s.enqueue("NTT", func() C.int {
		return C.kiln_ntt(s.on(t.Twiddles.Curve), ptr(values), u32(t.LogSize), u32(t.FirstBit), flag(t.Inverse), flag(t.Coset), cTwiddles(t.Twiddles), ptr(t.Factors))
	})
}

func (s *stream) Differentiate(values device.Ptr, part device.Part, twiddles device.RootTable) {
	s.enqueue("differentiate", func() C.int {
		return C.kiln_differentiate(s.on(twiddles.Curve), ptr(values), u32(part.LogSize), u32(part.LogParts), u32(part.Node), cTwiddles(twiddles))
	})
}

func (s *stream) Multiply(curve device.Curve, values, factors device.Ptr, count int) {
	s.enqueue("multiply vectors", func() C.int { return C.kiln_multiply(s.on(curve), ptr(values), ptr(factors), u32(count)) })
}

func (s *stream) TensorPass(p device.TensorPass) {
	s.enqueue("NTT on the tensor cores", func() C.int {
		return C.kiln_ntt_tensor_pass(s.on(p.Twiddles.Curve), C.kiln_tensor_pass{
			values: ptr(p.Values), kind: C.int(p.Kind), inverse: flag(p.Inverse),
			first_node: u32(p.FirstNode), log_nodes: u32(p.LogNodes), log_columns: u32(p.LogColumns),
			by_exponents: flag(p.ByExponents), twiddles: cTwiddles(p.Twiddles), scratch: ptr(p.Scratch),
		})
	})
}

func (s *stream) BitReverse(curve device.Curve, values device.Ptr, logSize int, scale device.Scalar) {
	s.enqueue("permute", func() C.int { return C.kiln_bit_reverse(s.on(curve), ptr(values), u32(logSize), cScalar(scale)) })
}

func (s *stream) SparseProduct(curve device.Curve, values device.Ptr, logSize int, m device.SparseMatrix, scalars device.Ptr) {
	s.enqueue("multiply a sparse matrix", func() C.int {
		matrix := C.kiln_sparse_matrix{words: ptr(m.Words), starts: ptr(m.Starts), coefficients: ptr(m.Coefficients), rows: u32(m.Rows), which: u32(m.Which)}
		return C.kiln_sparse_product(s.on(curve), ptr(values), u32(logSize), matrix, ptr(scalars))
	})
}

func cBlock(b device.Block) C.kiln_block {
	return C.kiln_block{
		row_start: ptr(b.RowStart), terms: ptr(b.Terms), instances: ptr(b.Instances),
		imports: ptr(b.Imports), coefficients: ptr(b.Coefficients),
		rows: u32(b.Rows), instance_count: u32(b.InstanceCount), import_count: u32(b.ImportCount),
		truth_tables: ptr(b.TruthTables), other_rows: ptr(b.OtherRows), other_count: u32(b.OtherCount),
	}
}

func cWitness(w device.Witness) C.kiln_witness {
	return C.kiln_witness{wide: ptr(w.Wide), bits: ptr(w.Bits), window: ptr(w.Window), first: u32(w.First), count: u32(w.Count)}
}

func (s *stream) Evaluate(values device.Ptr, reversal int, block device.Block, witness device.Witness) {
	s.enqueue("evaluate constraints", func() C.int {
		return C.kiln_evaluate(s.c, ptr(values), u32(reversal), cBlock(block), cWitness(witness))
	})
}

func (s *stream) ProductRule(da, db device.Ptr, a, b device.Block, witness device.Witness) {
	s.enqueue("apply the product rule", func() C.int {
		return C.kiln_product_rule(s.c, ptr(da), ptr(db), cBlock(a), cBlock(b), cWitness(witness))
	})
}

func cFold(f device.Fold) C.kiln_fold {
	return C.kiln_fold{first: u32(f.First), count: u32(f.Count), weight: cScalar(f.Weight)}
}

func (s *stream) FoldRows(values device.Ptr, fold device.Fold, block device.Block, witness device.Witness) {
	s.enqueue("fold constraints", func() C.int {
		return C.kiln_fold_rows(s.c, ptr(values), cFold(fold), cBlock(block), cWitness(witness))
	})
}

func (s *stream) FoldedProductRule(da, db device.Ptr, fold device.Fold, a, b device.Block, witness device.Witness) {
	s.enqueue("apply the product rule to a fold", func() C.int {
		return C.kiln_folded_product_rule(s.c, ptr(da), ptr(db), cFold(fold), cBlock(a), cBlock(b), cWitness(witness))
	})
}

func cBundles(b device.Bundles) C.kiln_bundles {
	return C.kiln_bundles{
		members: ptr(b.Members), ends: ptr(b.Ends), order: ptr(b.Order), tallies: ptr(b.Tallies),
		most_members: u32(b.MostMembers), most_bundles: u32(b.MostBundles), count: u32(b.Count),
	}
}

func (s *stream) GatherScalars(dst, src, selection device.Ptr, count int) {
	s.enqueue("gather scalars", func() C.int { return C.kiln_gather_scalars(s.c, ptr(dst), ptr(src), ptr(selection), u32(count)) })
}

func (s *stream) MergeScalars(curve device.Curve, bundles device.Bundles, scalars, table device.Ptr, span int, scratch device.Ptr) {
	s.enqueue("merge equal scalars", func() C.int {
		return C.kiln_merge_scalars(s.on(curve), cBundles(bundles), ptr(scalars), ptr(table), u32(span), ptr(scratch))
	})
}

func (s *stream) MergePoints(group device.Group, bundles device.Bundles, points, table device.Ptr) {
	s.enqueue("add the points of equal scalars", func() C.int {
		return C.kiln_merge_points(s.on(group.Curve()), cGroup(group), cBundles(bundles), ptr(points), ptr(table))
	})
}

func (s *stream) LoadPool(pool, points device.Ptr, first, count, reversal int) {
	s.enqueue("load a pool", func() C.int {
		return C.kiln_pool_load(s.c, ptr(pool), ptr(points), u32(first), u32(count), u32(reversal))
	})
}

func (s *stream) StorePool(points, pool device.Ptr, count int) {
	s.enqueue("store a pool", func() C.int { return C.kiln_pool_store(s.c, ptr(points), ptr(pool), u32(count)) })
}

func (s *stream) MultiplyInPool(pool device.Ptr, dst int, products device.Ptr, count int, coefficients device.Ptr) {
	s.enqueue("multiply points", func() C.int {
		return C.kiln_pool_multiply(s.c, ptr(pool), u32(dst), ptr(products), u32(count), ptr(coefficients))
	})
}

func (s *stream) AddInPool(pool, totals device.Ptr, count int, entries device.Ptr) {
	s.enqueue("add points", func() C.int { return C.kiln_pool_add(s.c, ptr(pool), ptr(totals), u32(count), ptr(entries)) })
}

func (s *stream) PointDFT(p device.DFTPass) {
	pass := C.kiln_dft_pass{
		points: ptr(p.Points), kind: u32(int(p.Kind)), log_size: u32(p.LogSize), log_block: u32(p.LogBlock),
		first: u32(p.First), count: u32(p.Count), scalar: cScalar(p.Scalar),
	}
	s.enqueue("transform points", func() C.int { return C.kiln_point_dft_pass(s.c, pass) })
}

func (s *stream) PrepareScalars(curve device.Curve, dst device.Ptr, from device.Scalars, bias [4]uint64) {
	scalars := cScalars(curve, from)
	s.enqueue("prepare scalars", func() C.int { return C.kiln_msm_prepare(s.on(curve), ptr(dst), scalars, cScalar(bias)) })
}

func (s *stream) PrepareEisenstein(curve device.Curve, dst device.Digits, from device.Scalars, r device.Radix) {
	scalars, radix := cScalars(curve, from), C.kiln_radix{base: u32(r.Base), windows: u32(r.Windows), side: u32(r.Side()), bits: u32(r.Bits())}
	slices.Reverse(r.Reciprocal().FillBytes(device.Bytes(radix.reciprocal[:])))
	s.enqueue("prepare Eisenstein digits", func() C.int { return C.kiln_msm_prepare_eisenstein(s.on(curve), cDigits(dst), scalars, radix) })
}

func (s *stream) SortBatch(group device.Group, batch device.Batch, digits device.Digits, scratch device.Ptr) device.Sorted {
	var sorted C.kiln_sorted
	s.enqueue("sort digits", func() C.int {
		return C.kiln_msm_sort(s.on(group.Curve()), cGroup(group), cBatch(batch), cDigits(digits), ptr(scratch), &sorted)
	})
	return device.Sorted{
		Entries: device.Ptr(sorted.entries), Begins: device.Ptr(sorted.begins), Order: device.Ptr(sorted.order),
		Places: device.Ptr(sorted.places), Diagonals: device.Ptr(sorted.diagonals),
	}
}

func (s *stream) Accumulate(group device.Group, batch device.Batch, a device.Accumulation) {
	work := C.kiln_accumulation{
		points: ptr(a.Points), copies: ptr(a.Copies), buckets: ptr(a.Buckets), scratch: ptr(a.Scratch),
		resume: C.uint32_t(flag(a.Resume)), share: u32(a.Share), appended: u32(a.Appended),
	}
	s.enqueue("accumulate buckets", func() C.int { return C.kiln_msm_accumulate(s.on(group.Curve()), cGroup(group), cBatch(batch), work) })
}

func (s *stream) Reduce(group device.Group, batch device.Batch, pieces, buckets, scratch device.Ptr) {
	s.enqueue("reduce buckets", func() C.int {
		return C.kiln_msm_reduce(s.on(group.Curve()), cGroup(group), cBatch(batch), ptr(pieces), ptr(buckets), ptr(scratch))
	})
}

func (s *stream) SumPlanes(group device.Group, batch device.Batch, planes, pieces, scratch device.Ptr) {
	s.enqueue("sum planes", func() C.int {
		return C.kiln_msm_planes(s.on(group.Curve()), cGroup(group), cBatch(batch), ptr(planes), ptr(pieces), ptr(scratch))
	})
}

func (s *stream) CopyPoints(group device.Group, dst, points device.Ptr, count, factor int, scratch device.Ptr) {
	s.enqueue("copy points", func() C.int {
		return C.kiln_msm_copy_points(s.on(group.Curve()), cGroup(group), ptr(dst), ptr(points), u32(count), u32(factor), ptr(scratch))
	})
}

func (s *stream) SubsetDigits(dst device.Ptr, from device.Subsets, bits int) {
	subsets := C.kiln_subsets{
		selection: ptr(from.Selection), bitmaps: ptr(from.Bitmaps), subsets: u32(from.Subsets), stride: u32(from.StrideBytes / 4),
		first: u32(from.First), count: u32(from.Count), first_word: u32(from.FirstWord), words: u32(from.Words),
	}
	s.enqueue("gather the digits of subsets", func() C.int { return C.kiln_msm_subset_digits(s.c, ptr(dst), subsets, u32(bits)) })
}
