#include "core/runtime/scope.h"

#include <algorithm>
#include <ranges>

#include "core/base/limits.h"
#include "core/base/suggest.h"

namespace opserve {
namespace {

const Node* FirstNodeWith(const Graph& graph, SlotValues Node::* slots, const std::string& name) {
  const auto found = std::ranges::find_if(graph.nodes, [&](const Node& node) {
    return std::ranges::any_of(std::views::join(node.*slots),
                               [&](ValueId id) { return graph.values[id].name == name; });
  });
  return found == graph.nodes.end() ? nullptr : &*found;
}

// Describes how `fed` differs from `fixed`. Empty if they match.
std::string DescribeMismatch(const Shape& fed, const Shape& fixed) {
  if (fed.size() != fixed.size()) {
    return absl::StrCat("its rank is ", fed.size(), ", not ", fixed.size());
  }
  for (size_t axis = 0; axis < fed.size(); ++axis) {
    if (fixed[axis] < 0 || fed[axis] == fixed[axis]) continue;
    return absl::StrCat("axis ", axis, " has size ", fed[axis], ", not ", fixed[axis]);
  }
  return "";
}

absl::Status CheckShape(const Model& model, ValueId id, const Shape& fed) {
  const Shape* const fixed = model.RequiredShape(id);
  if (fixed == nullptr) return absl::OkStatus();
  const std::string mismatch = DescribeMismatch(fed, *fixed);
  if (mismatch.empty()) return absl::OkStatus();
  return InvalidArgument("feed ", Quote(model.graph().values[id].name), " has shape ",
                         ToString(fed), ", but the model's file declares ", ToString(*fixed), ": ",
                         mismatch,
                         ". If the model is right for other shapes too, load it with "
                         "strict_shapes=False, the command's --no-strict-shapes, or the parameter "
                         "strict_shapes of config.pbtxt");
}

}  // namespace

absl::StatusOr<Scope> Scope::Create(const Model& model, const NamedTensors& feeds) {
  ABSL_ASSIGN_OR_RETURN(Scope scope, CreatePartial(model, feeds));
  for (const ValueId input : model.required_inputs()) ABSL_RETURN_IF_ERROR(scope.CheckFed(input));
  return scope;
}

absl::StatusOr<Scope> Scope::CreatePartial(const Model& model, const NamedTensors& feeds) {
  Scope scope(model);
  const Graph& graph = model.graph();
  for (const auto& [name, tensor] : feeds) {
    const bool implied = name.empty() && model.required_inputs().size() == 1;
    const ValueId id = implied ? model.required_inputs()[0] : model.FindSource(name);
    if (id == kNoValue) {
      Strings known;
      for (const ValueId input : graph.inputs) known.push_back(graph.values[input].name);
      return InvalidArgument("feed ", Quote(name), " is not an input of the graph",
                             Suggest(name, known));
    }
    ABSL_RETURN_IF_ERROR(scope.Feed(id, tensor));
    ABSL_RETURN_IF_ERROR(CheckShape(model, id, tensor.type().shape));
  }
  return scope;
}

absl::StatusOr<Scope> Scope::ForBody(const Model& body, std::span<const Tensor> inputs) {
  const std::vector<ValueId>& ids = body.graph().inputs;
  if (ids.size() != inputs.size()) {
    return InvalidArgument("its body takes ", ids.size(), " inputs, not ", inputs.size());
  }
  Scope scope(body);
  for (size_t i = 0; i < ids.size(); ++i) scope.Set(ids[i], inputs[i]);
  return scope;
}

absl::Status Scope::Feed(ValueId id, const Tensor& tensor) {
  const Value& value = graph_.values[id];
  if (value.declared && value.declared->dtype != tensor.type().dtype) {
    return InvalidArgument("feed ", Quote(value.name), " is ", ToString(tensor.type()),
                           ", but the model takes ", ToString(*value.declared));
  }
  if (!own_.emplace(id, tensor).second) {
    return InvalidArgument("feed ", Quote(value.name), " is given twice");
  }
  fed_bytes_ += tensor.type().bytes();
  return CheckRequestMemory(fed_bytes_);
}

absl::Status Scope::CheckFed(ValueId id) const {
  if (Owns(id)) return absl::OkStatus();
  const std::string& name = graph_.values[id].name;
  const Node* reader = FirstNodeWith(graph_, &Node::inputs, name);
  const Node* writer = FirstNodeWith(graph_, &Node::outputs, name);
  return InvalidArgument(reader == nullptr ? "the graph" : reader->label, " reads ", Quote(name),
                         ", which is not fed and which no earlier op writes",
                         writer == nullptr
                             ? ""
                             : absl::StrCat("; ", writer->label,
                                            " writes it too late, since ops run in the order given "
                                            "and cannot form a cycle"));
}

const Tensor& Scope::Get(ValueId id) const {
  const auto found = own_.find(id);
  return found == own_.end() ? graph_.values[id].constant : found->second;
}

std::string Scope::DescribeUnexpectedShapes() const {
  std::string text;
  for (const ValueId id : graph_.inputs) {
    const Value& input = graph_.values[id];
    if (!input.declared || !Owns(id)) continue;
    const Shape& shape = Get(id).type().shape;
    if (std::ranges::equal(shape, input.declared->shape,
                           [](int64_t fed, int64_t hint) { return hint < 0 || fed == hint; })) {
      continue;
    }
    absl::StrAppend(&text, "; feed ", Quote(input.name), " has shape ", ToString(shape),
                    ", and the model declares ", ToString(input.declared->shape));
  }
  return text;
}

}  // namespace opserve
