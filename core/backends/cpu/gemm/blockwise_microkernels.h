#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_BLOCKWISE_MICROKERNELS_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_BLOCKWISE_MICROKERNELS_H_

#include <cstdint>

// The innermost loops for weights that are quantised in blocks along the depth.

namespace opserve::gemm {

// Two vectors of columns. Each block has their scales, their zero points unless those are shared,
// and then words. A lane of a word holds the unsigned weights of one column, the first lowest.
struct BlockwisePanel {
  const float* data;
  int bits;
  int64_t block_words;
  const float* shared_zero;  // May be null.
};

// Stores both vectors of the product with one row, whose depth is a whole number of blocks.
void MultiplyBlockwiseRow(const BlockwisePanel& panel, const float* row, int64_t blocks,
                          float* out);

// Stores the weights of some blocks as a panel of floats, of one or two vectors.
void WidenBlocks(const BlockwisePanel& panel, int64_t blocks, int64_t vectors, float* out);

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_BLOCKWISE_MICROKERNELS_H_
