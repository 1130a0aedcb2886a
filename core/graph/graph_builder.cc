#include "core/graph/graph_builder.h"

#include <algorithm>
#include <ranges>

#include "core/base/limits.h"
#include "core/base/suggest.h"

namespace opserve {
namespace {

// Returns the variable names of each of `slots`. As in Paddle, a slot with none is absent.
absl::StatusOr<std::vector<Strings>> MatchSlots(const OpSpec::Slots& given,
                                                const std::vector<SlotSpec>& slots,
                                                std::string_view kind) {
  std::vector<Strings> matched(slots.size());
  for (const auto& [slot, names] : given) {
    if (names.empty()) continue;
    const size_t index = FindSlot(slots, slot);
    if (index == slots.size()) {
      Strings known;
      for (const SlotSpec& spec : slots) known.push_back(spec.name);
      return InvalidArgument("unknown ", kind, " slot ", Quote(slot), Suggest(slot, known));
    }
    if (!matched[index].empty()) {
      return InvalidArgument(kind, " slot ", Quote(slot), " is given twice");
    }
    if (names.size() > 1 && !slots[index].is(kDuplicable)) {
      return InvalidArgument(kind, " slot ", Quote(slot), " takes one variable, not ",
                             QuoteAll(names));
    }
    if (std::ranges::count(names, "") > 0) {
      return InvalidArgument(kind, " slot ", Quote(slot), " has a variable with an empty name");
    }
    matched[index] = names;
  }
  for (size_t i = 0; i < slots.size(); ++i) {
    if (matched[i].empty() && !slots[i].is(kOptional)) {
      return InvalidArgument("the required ", kind, " slot ", Quote(slots[i].name), " is missing");
    }
  }
  return matched;
}

}  // namespace

absl::Status GraphBuilder::AddInput(const std::string& name, std::optional<TensorType> declared) {
  ABSL_RETURN_IF_ERROR(CheckNew(name));
  graph_.inputs.push_back(Define({.name = name, .declared = std::move(declared)}));
  return absl::OkStatus();
}

absl::Status GraphBuilder::AddConstant(const std::string& name, Tensor value) {
  ABSL_RETURN_IF_ERROR(CheckNew(name));
  Define({.name = name, .constant = std::move(value)});
  return absl::OkStatus();
}

absl::Status GraphBuilder::AddOp(const OpSpec& op, size_t position) {
  const absl::StatusOr<const OpSchema*> schema = ops_.Find(op.type);
  if (!schema.ok()) return WithContext(schema.status(), absl::StrCat("op ", position));
  return AddOp(op, absl::StrCat("op ", position, " (", op.type, ")"));
}

absl::Status GraphBuilder::AddOp(const OpSpec& op, const std::string& label) {
  const absl::StatusOr<const OpSchema*> schema = ops_.Find(op.type);
  if (!schema.ok()) return WithContext(schema.status(), label);
  return WithContext(AddNode(op, {.schema = *schema, .label = label, .bodies = op.bodies}), label);
}

GraphBuilder GraphBuilder::NewBody() {
  GraphBuilder body(ops_);
  body.outer_ = this;
  return body;
}

bool GraphBuilder::Defines(const std::string& name) const {
  return variables_.contains(name) || (outer_ != nullptr && outer_->Defines(name));
}

const Tensor* GraphBuilder::FindConstant(const std::string& name) const {
  const auto found = variables_.find(name);
  if (found == variables_.end()) return outer_ == nullptr ? nullptr : outer_->FindConstant(name);
  const Tensor& constant = graph_.values[found->second].constant;
  return constant ? &constant : nullptr;
}

const Tensor* GraphBuilder::Capture(const std::string& name) {
  const auto found = variables_.find(name);
  if (found == variables_.end()) return outer_ == nullptr ? nullptr : outer_->Capture(name);
  graph_.values[found->second].captured = true;
  return FindConstant(name);
}

absl::Status GraphBuilder::AddNode(const OpSpec& op, Node node) {
  ABSL_RETURN_IF_ERROR(CheckOpCount(graph_.nodes.size() + 1));
  const OpSchema& schema = *node.schema;
  ABSL_ASSIGN_OR_RETURN(auto inputs, MatchSlots(op.inputs, schema.inputs(), "input"));
  ABSL_ASSIGN_OR_RETURN(const auto outputs, MatchSlots(op.outputs, schema.outputs(), "output"));
  for (const auto& [attr, names] : op.tensor_attrs) {
    ABSL_ASSIGN_OR_RETURN(node.tensor_attrs.emplace_back(), schema.FindAttr(attr));
    inputs.push_back(names);
  }
  ABSL_ASSIGN_OR_RETURN(node.attrs, schema.Resolve(op.attrs, node.tensor_attrs));
  for (const Strings& names : inputs) {
    std::vector<ValueId>& slot = node.inputs.emplace_back();
    for (const std::string& name : names) {
      ABSL_ASSIGN_OR_RETURN(slot.emplace_back(), Read(name));
    }
  }
  const auto first_result = static_cast<ValueId>(graph_.values.size());
  node.outputs.resize(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const SlotSpec& slot = schema.outputs()[i];
    for (const std::string& name : outputs[i]) {
      if (slot.is(kIntermediate)) {
        intermediates_[name] = absl::StrCat(slot.name, " of ", node.label);
        continue;
      }
      if (const auto old = variables_.find(name);
          old != variables_.end() && old->second >= first_result) {
        return InvalidArgument("two outputs are both called ", Quote(name));
      }
      node.outputs[i].push_back(Define({.name = name}));
    }
  }
  graph_.nodes.push_back(std::move(node));
  return absl::OkStatus();
}

absl::StatusOr<ValueId> GraphBuilder::Read(const std::string& name) {
  if (const auto found = variables_.find(name); found != variables_.end()) return found->second;
  if (const auto found = intermediates_.find(name); found != intermediates_.end()) {
    return Unimplemented(Quote(name), " is the output ", found->second,
                         ", which only training computes");
  }
  if (const Tensor* constant = Capture(name)) return Define({.name = name, .constant = *constant});
  return graph_.inputs.emplace_back(Define({.name = name}));
}

absl::StatusOr<ValueId> GraphBuilder::Fetch(const std::string& name) {
  if (variables_.contains(name) || intermediates_.contains(name)) return Read(name);
  Strings known;
  for (const Value& value : graph_.values) known.push_back(value.name);
  return InvalidArgument("cannot fetch ", Quote(name), ": the graph has no such variable",
                         Suggest(name, known));
}

absl::Status GraphBuilder::CheckNew(const std::string& name) const {
  if (name.empty()) return InvalidArgument("an input or a constant has an empty name");
  if (variables_.contains(name)) return InvalidArgument(Quote(name), " is defined twice");
  return absl::OkStatus();
}

ValueId GraphBuilder::Define(Value value) {
  const auto id = static_cast<ValueId>(graph_.values.size());
  variables_[value.name] = id;
  graph_.values.push_back(std::move(value));
  return id;
}

std::vector<ValueId> GraphBuilder::UnreadResults() const {
  std::vector<bool> read(graph_.values.size());
  for (const Node& node : graph_.nodes) {
    for (const ValueId input : std::views::join(node.inputs)) read[input] = true;
  }
  std::vector<ValueId> results;
  for (const Node& node : graph_.nodes) {
    for (const ValueId output : std::views::join(node.outputs)) {
      const bool overwritten = variables_.at(graph_.values[output].name) != output;
      if (!read[output] && !overwritten) results.push_back(output);
    }
  }
  return results;
}

void RemoveUnneededNodes(Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const ValueId output : graph.outputs) needed[output] = true;
  std::vector<Node> kept;
  for (Node& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::none_of(std::views::join(node.outputs),
                             [&](ValueId output) { return needed[output]; })) {
      continue;
    }
    for (const ValueId input : std::views::join(node.inputs)) needed[input] = true;
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
}

absl::StatusOr<Graph> GraphBuilder::Finish(const Strings& fetch) && {
  if (fetch.empty()) graph_.outputs = UnreadResults();
  for (const std::string& name : fetch) {
    ABSL_ASSIGN_OR_RETURN(graph_.outputs.emplace_back(), Fetch(name));
  }
  RemoveUnneededNodes(graph_);
  return std::move(graph_);
}

absl::StatusOr<Graph> GraphBuilder::FinishBody(const Strings& outputs) && {
  for (const std::string& name : outputs) {
    ABSL_ASSIGN_OR_RETURN(graph_.outputs.emplace_back(), Read(name));
  }
  RemoveUnneededNodes(graph_);
  return std::move(graph_);
}

}  // namespace opserve
