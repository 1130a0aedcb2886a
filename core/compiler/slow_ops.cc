#include "core/compiler/slow_ops.h"

#include <algorithm>

#include "core/compiler/compiler.h"

namespace opserve {

bool IsHeavy(const Problem& problem) {
  constexpr double kMinOperations = 1e6;
  const OpSchema& schema = *problem.schema;
  if (schema.flops()) return schema.flops()(problem) >= kMinOperations;
  return schema.products_per_output() &&
         schema.products_per_output()(problem) * static_cast<double>(problem.output().elements()) >=
             kMinOperations;
}

Strings FindSlowOps(const Model& model, const CompileContext& context) {
  constexpr int64_t kTypicalSize = 64;
  const Graph& graph = model.graph();
  if (model.segments().empty() || graph.nodes.front().schema->eager()) return {};
  const Segment& segment = model.segments().front();
  std::vector<SegmentInput> inputs;
  for (const Segment::Input& input : segment.inputs) {
    const Value& value = graph.values[input.id];
    if (value.constant) {
      inputs.push_back({SegmentInput::Kind::kConstant, value.constant});
      continue;
    }
    if (!value.declared || input.by_value) return {};
    TensorType type = *value.declared;
    if (type.rank() > 0 && type.shape[0] < 0) type.shape[0] = 1;
    std::ranges::replace(type.shape, -1, kTypicalSize);
    if (!Validate(type).ok()) return {};
    inputs.push_back({SegmentInput::Kind::kFeed, Tensor(type, nullptr)});
  }
  const auto compiled = Compile(model, segment, inputs, context);
  if (!compiled.ok()) return {};
  Strings labels;
  for (const auto& node : (*compiled)->nodes) {
    const Problem problem = ExampleOf((*compiled)->ops[node.op].problem);
    if (!node.view && IsHeavy(problem) &&
        context.platform.kernels()
            .ListPreferred(problem, context.site.device.info().backends)
            .empty()) {
      labels.push_back(node.label);
    }
  }
  return labels;
}

}  // namespace opserve
