#include "core/compiler/passes/tied_weights.h"

#include <algorithm>

namespace opserve {
namespace {

bool HasTableAsWeights(const TypedNode& node, const Tensor& table) {
  constexpr int64_t kSamples = 64;
  if (node.problem.schema->name() != "matmul_v2") return false;
  const Tensor& weights = node.problem.inputs[1].constant;
  const int64_t rows = table.type().shape[0];
  const int64_t depth = table.type().shape[1];
  if (!weights || weights.type().elements() != rows * depth) return false;
  const bool transposed = !node.problem.attrs.Bool("trans_y");
  for (int64_t i = 0; i < kSamples; ++i) {
    const int64_t row = i * rows / kSamples;
    const int64_t at = row * depth + i % depth;
    if (table.FloatAt(at) != weights.FloatAt(transposed ? i % depth * rows + row : at))
      return false;
  }
  return true;
}

}  // namespace

std::vector<Tensor> FindTiedTables(const TypedGraph& graph) {
  std::vector<Tensor> tables;
  for (const TypedNode& node : graph.nodes) {
    const std::string& op = node.problem.schema->name();
    if (op != "take" && op != "lookup_table_v2") continue;
    const Tensor& table = node.problem.inputs[0].constant;
    if (!table || table.type().rank() != 2 || table.type().elements() == 0) continue;
    const auto is_tied = [&](const TypedNode& other) { return HasTableAsWeights(other, table); };
    if (std::ranges::any_of(graph.nodes, is_tied)) tables.push_back(table);
  }
  return tables;
}

}  // namespace opserve
