#include "core/autotune/bench/op_traits.h"

#include <algorithm>
#include <initializer_list>

#include "core/ops/attention.h"
#include "core/ops/conv_block.h"
#include "core/ops/matmul.h"

namespace opserve::bench {
namespace {

bool IsOneOf(const Problem& problem, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, problem.schema->name()) > 0;
}

// These read no more of their first input than they write.
bool Picks(const Problem& problem) {
  return IsOneOf(problem, {"gather_nd", "lookup_table_v2", "slice", "strided_slice", "take",
                           "take_along_axis"});
}

}  // namespace

bool OnlyMovesData(const Problem& problem) {
  return problem.epilogue.empty() &&
         (Picks(problem) ||
          IsOneOf(problem, {"concat", "concat_enlarged", "interleave", "expand_v2",
                            "nearest_interp_v2", "pad", "reorder", "reverse_sequence", "set_value",
                            "shuffle", "shuffle_grad", "split", "tensor_scatter", "tile",
                            "transpose2", "tril_triu", "unfold_nd", "where"}));
}

bool IsExact(const Problem& problem) {
  if (!problem.epilogue.empty()) return false;
  if (IsOneOf(problem, {"pool2d"})) return problem.attrs.String("pooling_type") == "max";
  return OnlyMovesData(problem) ||
         IsOneOf(problem, {"cast", "max_pool_nd", "reduce_max", "reduce_min", "top_k_v2"});
}

double ProductsPerOutput(const Problem& problem) {
  if (IsOneOf(problem, {"conv2d"})) {
    return static_cast<double>(ProductAfter(problem.input(1).shape, 0));
  }
  if (IsOneOf(problem, {"conv2d_transpose"})) {
    return static_cast<double>(problem.input().elements()) *
           static_cast<double>(ProductAfter(problem.input(1).shape, 0)) /
           static_cast<double>(std::max<int64_t>(problem.output().elements(), 1));
  }
  if (IsOneOf(problem, {"matmul_v2"})) {
    return static_cast<double>(MatmulParams(problem).x.shape.back());
  }
  if (IsOneOf(problem, {"matmul_integer"}))
    return static_cast<double>(problem.input().shape.back());
  return 0;
}

double CountFlops(const Problem& problem) {
  if (IsOneOf(problem, {"conv_block"})) {
    double flops = 0;
    for (const Problem& part : PartsOfConvBlock(problem)) flops += CountFlops(part);
    return flops;
  }
  if (IsOneOf(problem, {"attention"})) {
    const AttentionParams attention(problem);
    return 2 * static_cast<double>(attention.batch * attention.heads * attention.queries) *
           static_cast<double>(attention.keys) *
           static_cast<double>(attention.depth + attention.value_depth);
  }
  return 2 * ProductsPerOutput(problem) * static_cast<double>(problem.output().elements());
}

double CountBytes(const Problem& problem) {
  size_t bytes = 0;
  for (const TensorType& output : problem.outputs) bytes += output.bytes();
  for (size_t i = 0; i < problem.inputs.size(); ++i) {
    const size_t whole = problem.input(i).bytes();
    bytes += i == 0 && Picks(problem) ? std::min(whole, problem.output().bytes()) : whole;
  }
  return static_cast<double>(bytes);
}

}  // namespace opserve::bench
