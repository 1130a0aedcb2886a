#include <algorithm>
#include <string>

#include "core/compiler/passes/rewrite_rules.h"

namespace opserve {
namespace {

// Constants up to this size are compared by value, because each layer of a model tends to have its
// own copy of them.
constexpr size_t kMaxComparedBytes = 1 << 16;

std::string KeyOf(const Rewriter& graph, const TypedNode& node) {
  std::string key = opserve::KeyOf(node.problem);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Tensor& constant = node.problem.inputs[i].constant;
    if (constant && constant.type().bytes() <= kMaxComparedBytes) {
      absl::StrAppend(&key, " =", constant.bytes());
    } else if (const Dims& elements = graph.ElementsOf(node.inputs[i]); !elements.empty()) {
      for (const Dim element : elements) absl::StrAppend(&key, " ~", element.Key());
    } else {
      absl::StrAppend(&key, " #", node.inputs[i]);
    }
  }
  return key;
}

}  // namespace

Rewriter::Rule EliminateCommonSubexpressions() {
  return [seen = absl::flat_hash_map<std::string, Values>()](
             Rewriter& graph, const TypedNode& node) mutable -> Values {
    if (!node.problem.schema->folds()) return {};
    const auto [entry, is_new] = seen.try_emplace(KeyOf(graph, node), node.outputs);
    // The earlier op is gone if another rule has replaced it.
    if (!is_new && graph.Producer(entry->second[0]) != nullptr) return entry->second;
    entry->second = node.outputs;
    return {};
  };
}

}  // namespace opserve
