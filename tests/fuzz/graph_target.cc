// Graphs of OpDescs, from their decoding to their kernels.

#include <utility>

#include "core/formats/opdesc/op_desc.h"
#include "tests/fuzz/graph_mutator.h"
#include "tests/fuzz/graph_text.h"
#include "tests/fuzz/invariants.h"
#include "tests/fuzz/runner.h"
#include "tests/fuzz/targets.h"

namespace opserve::fuzz {
namespace {

void SetValue(const Attribute& value, v1::OpDesc::Attr& attr) {
  if (const auto* flag = std::get_if<bool>(&value)) attr.set_b(*flag);
  if (const auto* number = std::get_if<int64_t>(&value)) attr.set_l(*number);
  if (const auto* real = std::get_if<double>(&value)) attr.set_float64(*real);
  if (const auto* text = std::get_if<std::string>(&value)) attr.set_s(*text);
  if (const auto* list = std::get_if<Ints>(&value)) {
    attr.mutable_longs()->Assign(list->begin(), list->end());
  }
  if (const auto* list = std::get_if<Floats>(&value)) {
    attr.mutable_float64s()->Assign(list->begin(), list->end());
  }
  if (const auto* list = std::get_if<Strings>(&value)) {
    attr.mutable_strings()->Assign(list->begin(), list->end());
  }
}

void Fill(const Tensor& tensor, const Attribute& values) {
  const auto* const ints = std::get_if<Ints>(&values);
  const auto* const floats = std::get_if<Floats>(&values);
  const DType dtype = tensor.type().dtype;
  for (int64_t i = 0, count = tensor.type().elements(); i < count; ++i) {
    if (ints != nullptr && !ints->empty())
      StoreInt(dtype, tensor.data(), i, (*ints)[i % ints->size()]);
    if (floats != nullptr) StoreFloat(dtype, tensor.data(), i, (*floats)[i % floats->size()]);
  }
}

void AddArgument(const std::string& slot, const std::string& name,
                 google::protobuf::RepeatedPtrField<v1::OpDesc::Var>& slots) {
  const auto found = std::ranges::find(slots, slot, &v1::OpDesc::Var::parameter);
  v1::OpDesc::Var& var = found == slots.end() ? *slots.Add() : *found;
  var.set_parameter(slot);
  var.add_arguments(name);
}

class Request {
 public:
  // Returns whether the op was accepted.
  bool Add(const GraphLine& line) {
    v1::OpDesc op;
    op.set_type(line.op);
    const auto known = ops_.schemas().find(line.op);
    if (known != ops_.schemas().end()) {
      AddSettings(line, known->second, op);
      for (const GraphLine::Input& input : line.inputs) {
        if (!AddInput(input, known->second, op)) return false;
      }
      AddOutputs(line, known->second, op);
    }
    return Accepted(AddOpDesc(op, position_++, builder_));
  }

  void Run() && {
    absl::StatusOr<Graph> graph = std::move(builder_).Finish({});
    if (Accepted(graph.status())) RunGraph(*std::move(graph), feeds_);
  }

 private:
  static bool Has(const std::vector<SlotSpec>& slots, std::string_view name) {
    return FindSlot(slots, name) < slots.size();
  }

  void AddSettings(const GraphLine& line, const OpSchema& schema, v1::OpDesc& op) const {
    for (const auto& [name, value] : line.settings) {
      if (Has(schema.outputs(), name)) continue;
      if (!Has(schema.inputs(), name)) {
        v1::OpDesc::Attr& attr = *op.add_attrs();
        attr.set_name(name);
        SetValue(value, attr);
        continue;
      }
      std::span<const int64_t> distances;
      if (const auto* one = std::get_if<int64_t>(&value)) distances = {one, 1};
      if (const auto* several = std::get_if<Ints>(&value)) distances = *several;
      for (const uint64_t distance : distances) {
        if (results_.empty()) break;
        AddArgument(name, results_.rbegin()[(distance - 1) % results_.size()],
                    *op.mutable_inputs());
      }
    }
  }

  bool AddInput(const GraphLine::Input& input, const OpSchema& schema, v1::OpDesc& op) {
    const std::optional<Tensor> tensor = MakeFeed(input.type);
    if (!tensor) return false;
    if (input.values) Fill(*tensor, *input.values);
    const std::string name = absl::StrCat("x", inputs_++);
    if (Has(schema.inputs(), input.slot)) {
      AddArgument(input.slot, name, *op.mutable_inputs());
    } else {
      v1::OpDesc::Attr& attr = *op.add_attrs();
      attr.set_name(input.slot);
      attr.set_var_name(name);
    }
    if (input.constant) return Accepted(builder_.AddConstant(name, *tensor));
    feeds_.emplace_back(name, *tensor);
    return true;
  }

  void AddOutputs(const GraphLine& line, const OpSchema& schema, v1::OpDesc& op) {
    constexpr uint64_t kMostPieces = 32;
    for (const SlotSpec& slot : schema.outputs()) {
      uint64_t count = slot.is(kOptional) ? 0 : 1;
      if (const auto given = line.settings.find(slot.name); given != line.settings.end()) {
        if (const auto* number = std::get_if<int64_t>(&given->second)) count = *number;
      }
      for (uint64_t i = 0; i < count % kMostPieces; ++i) {
        AddArgument(slot.name, results_.emplace_back(absl::StrCat("y", results_.size())),
                    *op.mutable_outputs());
      }
    }
  }

  const OpRegistry& ops_ = SmallPlatform().ops();
  GraphBuilder builder_{ops_};
  NamedTensors feeds_;
  Strings results_;
  size_t inputs_ = 0;
  size_t position_ = 0;
};

void Run(std::string_view text) {
  Request request;
  for (const GraphLine& line : ParseGraphText(text)) {
    if (!request.Add(line)) return;
  }
  std::move(request).Run();
}

}  // namespace

const Target kGraphTarget = {"graph", Run, MutateGraphText};

}  // namespace opserve::fuzz
