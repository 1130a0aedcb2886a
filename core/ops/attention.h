#ifndef OPSERVE_CORE_OPS_ATTENTION_H_
#define OPSERVE_CORE_OPS_ATTENTION_H_

#include <cstdint>

#include "core/graph/problem.h"

namespace opserve {

// An `attention` problem: softmax(scale * Q K^T + Mask) V for each sample and head. The output is
// [batch, queries, heads, value_depth].
struct AttentionParams {
  // Where Q, K or V lies: element [b, position, head, d] of it is element
  // offset + b * batch + position * row + head * head + d of the problem's input `input`.
  struct Source {
    int input;
    int64_t offset;
    int64_t batch;
    int64_t row;
    int64_t head;
  };

  explicit AttentionParams(const Problem& problem);

  int64_t batch;
  int64_t heads;
  int64_t queries;
  int64_t keys;
  int64_t depth;  // Of Q and K.
  int64_t value_depth;
  double scale;
  Source q;
  Source k;
  Source v;
  // The position of the mask among the inputs, or -1. It has Q's dtype and four dimensions, and
  // broadcasts to [batch, heads, queries, keys].
  int mask;
  // The position of the input Keep, or -1. Where Keep is 0, a query's product with a key counts as
  // 0.
  int keep;
  bool zero_nan_rows;  // A query whose softmax is NaN gives every key a weight of 0.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_ATTENTION_H_
