// The functions of evaluate.cu, for a block with truth tables.
#pragma once

#include "r1cs/fold.cuh"
#include "r1cs/terms.cuh"

namespace kiln {

int evaluate_by_tables(kiln_stream stream, Fr *out, uint32_t reversal, kiln_block block,
                       Witness witness);
int fold_by_tables(kiln_stream stream, Fr *out, Folded fold, kiln_block block, Witness witness);
template <class Fold>
int product_rule_by_tables(kiln_stream stream, Fr *da, const Fr *db, Fold fold, kiln_block a,
                           kiln_block b, Witness witness);

} // namespace kiln
