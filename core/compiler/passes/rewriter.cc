#include "core/compiler/passes/rewriter.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "core/graph/op_context.h"

namespace opserve {

void Rewriter::Sweep(std::initializer_list<Rule> rules) {
  uses_ = graph_.CountUses();
  producers_.assign(graph_.values.size(), nullptr);
  Values current(graph_.values.size());
  std::iota(current.begin(), current.end(), 0);
  for (TypedNode& node : graph_.nodes) {
    for (ValueId& input : node.inputs) input = current[input];
    Values results;
    if (!node.problem.HasEmptyOperand() && node.problem.output().elements() > 0) {
      for (const Rule& rule : rules) {
        if (results.empty()) results = Try(rule, node);
      }
    }
    if (results.empty()) {
      Append(std::move(node));
      continue;
    }
    for (size_t i = 0; i < results.size(); ++i) {
      current[node.outputs[i]] = results[i];
      ChangeUses(results[i], std::exchange(uses_[node.outputs[i]], 0));
    }
    for (const ValueId input : node.inputs) ChangeUses(input, -1);
  }
  for (ValueId& output : graph_.outputs) output = current[output];
  graph_.nodes.assign(std::move_iterator(nodes_.begin()), std::move_iterator(nodes_.end()));
  nodes_.clear();
  graph_.RemoveDeadNodes();
}

Values Rewriter::Try(const Rule& rule, const TypedNode& node) {
  const size_t first_new = nodes_.size();
  failed_ = false;
  label_ = node.label;
  Values results = rule(*this, node);
  if (failed_ || results.size() != node.outputs.size()) return {};
  for (size_t i = 0; i < results.size(); ++i) {
    if (ConstantOf(results[i]) || ShapeOf(results[i]) != node.problem.outputs[i].shape) return {};
  }
  for (size_t i = first_new; i < nodes_.size(); ++i) {
    const SymbolicProblem& problem = nodes_[i].problem;
    if (nodes_[i].view || IsFast(problem)) continue;
    // A backend without pointwise kernels may still take the step as an epilogue.
    if (!problem.pointwise || !node.problem.pointwise || IsFast(node.problem)) return {};
  }
  return results;
}

// Listing tactics is slow in some libraries, and a model's layers repeat.
bool Rewriter::IsFast(const SymbolicProblem& problem) {
  const Problem example = ExampleOf(problem);
  const auto [entry, is_new] = fast_.try_emplace(ToString(example));
  if (is_new) entry->second = context_.has_fast_kernel(example);
  return entry->second;
}

SymbolicType Rewriter::Type(ValueId id) const {
  return id == kNoValue ? SymbolicType() : graph_.values[id].type;
}

std::optional<double> Rewriter::ScalarOf(ValueId id) const {
  const TypedValue& value = graph_.values[id];
  if (!value.constant || value.type.elements() != 1 || !IsFloat(value.type.dtype)) return {};
  return value.constant.FloatAt(0);
}

const TypedNode* Rewriter::Producer(ValueId id, std::string_view op) const {
  const TypedNode* const node = id == kNoValue ? nullptr : producers_[id];
  return node != nullptr && (op.empty() || IsOp(*node, op)) ? node : nullptr;
}

const TypedNode* Rewriter::SoleProducer(ValueId id, std::string_view op) const {
  return id != kNoValue && uses_[id] == 1 ? Producer(id, op) : nullptr;
}

ValueId Rewriter::Emit(std::string_view op, const Values& inputs, const Attributes& attrs) {
  return EmitAll(op, inputs, attrs, 1).front();
}

// Runs the op's shape rule in a temporary graph, then moves the resulting nodes into this one.
Values Rewriter::EmitAll(std::string_view op, const Values& inputs, const Attributes& attrs,
                         size_t pieces) {
  Values none(pieces, kNoValue);
  if (failed_) return none;
  TypedGraphBuilder builder(context_.ops, context_.allocator, context_.evaluate);
  Values ours;  // Maps the builder's value ids to this graph's.
  Values arguments;
  for (const ValueId input : inputs) {
    arguments.push_back(kNoValue);
    if (input == kNoValue) continue;
    const Tensor constant = ConstantOf(input);
    arguments.back() = constant ? builder.AddConstant(constant) : builder.AddInput(Type(input));
    ours.push_back(input);
  }
  OpContext context(builder, {.label = label_});
  Values results = context.EmitAll(op, arguments, attrs, pieces);
  failed_ = !context.status().ok();
  if (failed_) return none;
  TypedGraph part = std::move(builder).Finish(results);
  while (ours.size() < part.values.size()) {
    ours.push_back(AddValue(std::move(part.values[ours.size()])));
  }
  for (TypedNode& node : part.nodes) {
    for (ValueId& id : node.inputs) id = ours[id];
    for (ValueId& id : node.outputs) id = ours[id];
    Append(std::move(node));
  }
  for (ValueId& id : results) id = ours[id];
  return results;
}

ValueId Rewriter::Reshape(ValueId id, const Dims& shape) {
  while (ShapeOf(id) != shape && Producer(id, "reshape2") != nullptr) id = Producer(id)->inputs[0];
  return ShapeOf(id) == shape ? id : Emit("reshape2", {id}, {{"shape", shape}});
}

ValueId Rewriter::Transpose(ValueId id, const Ints& order) {
  return Emit("transpose2", {id}, {{"axis", order}});
}

ValueId Rewriter::Fold(std::string_view recipe, const Tensor& source, const TensorType& type,
                       absl::FunctionRef<void(const Tensor&)> fill) {
  const absl::StatusOr<Tensor> tensor = context_.fold(recipe, source, type, fill);
  failed_ = failed_ || !tensor.ok();
  return failed_ ? kNoValue : AddValue({type, *tensor});
}

ValueId Rewriter::Fill(const SymbolicType& type, double value) {
  const absl::StatusOr<Tensor> tensor =
      Tensor::Allocate(type.Pin(), context_.allocator, "a constant");
  failed_ = failed_ || !tensor.ok();
  if (failed_) return kNoValue;
  for (int64_t i = 0, count = tensor->type().elements(); i < count; ++i) {
    StoreFloat(type.dtype, tensor->data(), i, value);
  }
  return AddValue({type, *tensor});
}

ValueId Rewriter::EmitStep(std::string_view op, ValueId x, const Pointwise& step) {
  const TypedNode* const node = Producer(Emit(op, {x}), op);
  failed_ = node == nullptr;
  if (failed_) return kNoValue;
  nodes_.back().problem.epilogue = {step};
  return node->outputs[0];
}

ValueId Rewriter::EmitLike(const TypedNode& node, const Values& inputs, const Dims& shape) {
  if (failed_) return kNoValue;
  TypedNode copy = node;
  copy.inputs = inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    copy.problem.inputs[i].type = Type(inputs[i]);
    copy.problem.inputs[i].constant = ConstantOf(inputs[i]);
  }
  copy.problem.outputs = {node.problem.output().WithShape(shape)};
  const ValueId result = AddValue({copy.problem.output()});
  copy.outputs = {result};
  Append(std::move(copy));
  return result;
}

ValueId Rewriter::AddValue(TypedValue value) {
  uses_.push_back(0);
  producers_.push_back(nullptr);
  return graph_.AddValue(std::move(value));
}

void Rewriter::Append(TypedNode node) {
  const TypedNode& kept = nodes_.emplace_back(std::move(node));
  for (const ValueId output : kept.outputs) producers_[output] = &kept;
}

bool Rewriter::IsUnused(const TypedNode& node) const {
  return std::ranges::all_of(node.outputs, [this](ValueId id) { return uses_[id] == 0; });
}

void Rewriter::ChangeUses(ValueId id, int change) {
  std::vector<std::pair<ValueId, int>> pending = {{id, change}};
  while (!pending.empty()) {
    const auto [value, amount] = pending.back();
    pending.pop_back();
    const TypedNode* const node = producers_[value];
    const bool was_unused = node != nullptr && IsUnused(*node);
    uses_[value] += amount;
    if (node == nullptr || IsUnused(*node) == was_unused) continue;
    for (const ValueId input : node->inputs) pending.emplace_back(input, was_unused ? 1 : -1);
  }
}

}  // namespace opserve
