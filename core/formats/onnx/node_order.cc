#include "core/formats/onnx/node_order.h"

#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "onnx/onnx_pb.h"

namespace opserve::onnx_import {
namespace {

// A body's own names do not count, since they may be those of later nodes outside it.
void ForEachRead(const onnx::NodeProto& node, absl::FunctionRef<void(std::string_view)> visit) {
  for (const std::string& name : node.input()) visit(name);
  for (const onnx::AttributeProto& attr : node.attribute()) {
    if (!attr.has_g()) continue;
    absl::flat_hash_set<std::string_view> own;
    for (const auto& input : attr.g().input()) own.insert(input.name());
    for (const auto& tensor : attr.g().initializer()) own.insert(tensor.name());
    for (const auto& inner : attr.g().node())
      own.insert(inner.output().begin(), inner.output().end());
    for (const auto& inner : attr.g().node()) {
      ForEachRead(inner, [&](std::string_view name) {
        if (!own.contains(name)) visit(name);
      });
    }
  }
}

}  // namespace

std::vector<int> OrderOfNodes(const onnx::GraphProto& graph) {
  absl::flat_hash_map<std::string_view, int> producers;
  for (int i = 0; i < graph.node_size(); ++i) {
    for (const std::string& name : graph.node(i).output()) producers.try_emplace(name, i);
  }
  producers.erase("");
  enum class State : uint8_t { kNew, kOpen, kListed };
  std::vector<State> states(graph.node_size(), State::kNew);
  std::vector<int> order;
  std::vector<int> stack;
  for (int i = graph.node_size() - 1; i >= 0; --i) stack.push_back(i);
  while (!stack.empty()) {
    const int node = stack.back();
    if (states[node] != State::kNew) {
      if (states[node] == State::kOpen) order.push_back(node);
      states[node] = State::kListed;
      stack.pop_back();
      continue;
    }
    states[node] = State::kOpen;
    ForEachRead(graph.node(node), [&](std::string_view name) {
      const auto found = producers.find(name);
      if (found != producers.end() && states[found->second] == State::kNew) {
        stack.push_back(found->second);
      }
    });
  }
  return order;
}

}  // namespace opserve::onnx_import
