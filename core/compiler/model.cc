#include "core/compiler/model.h"

namespace opserve {

Model::Model(std::string handle, Graph graph, bool strict_shapes, const Model* parent)
    : handle_(std::move(handle)),
      graph_(std::move(graph)),
      strict_shapes_(strict_shapes),
      segments_(Partition(graph_)),
      weights_(parent == nullptr ? std::make_shared<WeightPool>() : parent->weights_),
      stats_(parent == nullptr ? std::make_shared<ModelStats>() : parent->stats_),
      compiled_(segments_.size()) {
  // Most models meet only a few shapes, which are then sure to recur.
  constexpr int64_t kEagerShapes = 4;
  stats_->eager_plans += kEagerShapes * std::ssize(segments_);
  std::vector<bool> read(graph_.values.size());
  for (const ValueId output : graph_.outputs) read[output] = true;
  for (const Segment& segment : segments_) {
    for (const Segment::Input& input : segment.inputs) read[input.id] = true;
  }
  for (const ValueId input : graph_.inputs) {
    sources_[graph_.values[input].name] = input;
    if (read[input]) required_inputs_.push_back(input);
  }
  constexpr size_t kBytesPerNode = 2048;
  graph_bytes_ = (graph_.nodes.size() + 1) * kBytesPerNode;
  for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
    const Value& value = graph_.values[id];
    graph_bytes_ += sizeof(Value) + value.name.size();
    if (!value.constant) continue;
    weight_bytes_ += value.constant.bytes().size();
    weights_->Register(value.constant);
    if (!value.captured) sources_[value.name] = id;
  }
  for (size_t node = 0; node < graph_.nodes.size(); ++node) {
    const OpSchema& schema = *graph_.nodes[node].schema;
    has_tunable_ops_ |= schema.tunable() || schema.has(kHeavy);
    for (const std::shared_ptr<const Graph>& body : graph_.nodes[node].bodies) {
      std::vector<std::unique_ptr<Model>>& bodies = bodies_[node];
      bodies.push_back(std::make_unique<Model>(absl::StrCat(handle_, "/", node, ".", bodies.size()),
                                               *body, false, this));
      has_tunable_ops_ |= bodies.back()->has_tunable_ops();
      graph_bytes_ += bodies.back()->graph_bytes();
    }
  }
}

ValueId Model::FindSource(std::string_view name) const {
  const auto found = sources_.find(name);
  return found == sources_.end() ? kNoValue : found->second;
}

bool Model::HasFixedRows() const {
  return std::ranges::any_of(required_inputs(), [this](ValueId id) {
    const Shape* const shape = RequiredShape(id);
    return shape != nullptr && shape->front() >= 0;
  });
}

const Shape* Model::RequiredShape(ValueId id) const {
  const std::optional<TensorType>& declared = graph_.values[id].declared;
  // A shape without dimensions allows any feed, as in ONNX Runtime, because exporters also write it
  // for an unknown rank.
  return strict_shapes_ && declared && declared->rank() > 0 ? &declared->shape : nullptr;
}

}  // namespace opserve
