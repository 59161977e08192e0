// kiln_evaluate and kiln_product_rule for a block with truth tables.
#pragma once

#include "r1cs/terms.cuh"

namespace kiln {

int evaluate_by_tables(kiln_stream stream, Fr *out, uint32_t reversal, kiln_block block,
                       Witness witness);
int product_rule_by_tables(kiln_stream stream, Fr *da, const Fr *db, kiln_block a, kiln_block b,
                           Witness witness);

} // namespace kiln
