#ifndef OPSERVE_CORE_OPS_ATTENTION_H_
#define OPSERVE_CORE_OPS_ATTENTION_H_

#include <array>
#include <cstdint>
#include <string_view>

#include "core/graph/problem.h"

namespace opserve {

// An order in which K and V may have their axes.
struct KeyOrder {
  std::string_view name;
  // Where the samples, the positions and the heads are. The depth is always last.
  int64_t batch;
  int64_t position;
  int64_t head;
};

inline constexpr std::array<KeyOrder, 3> kKeyOrders = {
    {{"bshd", 0, 1, 2}, {"bhsd", 0, 2, 1}, {"sbhd", 1, 0, 2}}};

// An `attention` problem: softmax(scale * Q K^T + Mask) V for each sample and head. The output is
// [batch, queries, heads, value_depth].
struct AttentionParams {
  // Where Q, K or V lies: element [b, position, head, d] of it is element
  // offset + b * batch + position * row + head * head + d of the problem's input `input`.
  // For K and V, `head` is the query's head divided by `group`.
  struct Source {
    int input;
    int64_t offset;
    int64_t batch;
    int64_t row;
    int64_t head;
  };

  explicit AttentionParams(const Problem& problem);

  // Whether some queries do not see all keys, even without a mask.
  bool hides_keys() const { return causal || lengths >= 0; }
  // How many keys a query sees, from the first on. Less than 1 means none. `valid` is the input
  // Lengths, or null.
  int64_t VisibleKeys(const int32_t* valid, int64_t sample, int64_t query) const;

  int64_t batch;
  int64_t heads;
  int64_t group;  // How many heads of Q share one of K and V.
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
  int lengths;  // The position of the input Lengths, or -1.
  bool causal;
  bool zero_nan_rows;  // A query whose softmax is NaN gives every key a weight of 0.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_ATTENTION_H_
