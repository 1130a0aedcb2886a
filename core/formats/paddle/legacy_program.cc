#include "core/formats/paddle/legacy_program.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/formats/opdesc/op_desc.h"
#include "core/formats/paddle/bodies.h"
#include "core/formats/paddle/weights.h"
#include "core/formats/unsupported.h"

namespace opserve::paddle {
namespace {

using Slots = google::protobuf::RepeatedPtrField<v1::OpDesc::Var>;

constexpr int kDenseTensor = 7;

Strings ArgumentsOf(const Slots& slots, std::string_view name) {
  const auto found = std::ranges::find(slots, name, &v1::OpDesc::Var::parameter);
  return found == slots.end() ? Strings()
                              : Strings(found->arguments().begin(), found->arguments().end());
}

const v1::OpDesc::Attr& AttrOf(const v1::OpDesc& op, std::string_view name) {
  const auto found = std::ranges::find(op.attrs(), name, &v1::OpDesc::Attr::name);
  return found == op.attrs().end() ? v1::OpDesc::Attr::default_instance() : *found;
}

bool IsFeedOrFetch(const v1::OpDesc& op) { return op.type() == "feed" || op.type() == "fetch"; }

// The variables of the feed or the fetch ops, in the order of their columns.
absl::StatusOr<Strings> NamesByColumn(const BlockDesc& block, std::string_view type) {
  std::multimap<int, std::string> by_column;
  for (const v1::OpDesc& op : block.ops()) {
    if (op.type() != type) continue;
    const Strings names =
        type == "feed" ? ArgumentsOf(op.outputs(), "Out") : ArgumentsOf(op.inputs(), "X");
    if (names.size() != 1) return InvalidArgument("a ", type, " op must have one variable");
    ABSL_RETURN_IF_ERROR(CheckUtf8(names[0]));
    by_column.emplace(AttrOf(op, "col").i(), names[0]);
  }
  Strings names;
  for (auto& [column, name] : by_column) names.push_back(std::move(name));
  return names;
}

absl::Status Parse(const ModelFile& file, ProgramDesc& program) {
  if (!program.ParseFromString(file.bytes) || program.blocks().empty()) {
    return InvalidArgument(Quote(file.name), " is not a Paddle program, or is truncated");
  }
  for (const BlockDesc& block : program.blocks()) {
    for (const VarDesc& variable : block.vars()) ABSL_RETURN_IF_ERROR(CheckUtf8(variable.name()));
    for (const v1::OpDesc& op : block.ops()) ABSL_RETURN_IF_ERROR(CheckUtf8(op.type()));
  }
  return absl::OkStatus();
}

absl::StatusOr<ModelSummary> Summarize(const ProgramDesc& program) {
  ModelSummary summary{.format = "Paddle 2"};
  const BlockDesc& top = program.blocks(0);
  std::map<std::string_view, const VarDesc*> variables;
  for (const VarDesc& variable : top.vars()) variables[variable.name()] = &variable;
  ABSL_ASSIGN_OR_RETURN(const Strings feeds, NamesByColumn(top, "feed"));
  for (const std::string& name : feeds) {
    auto& [unused, declared] = summary.inputs.emplace_back(name, std::nullopt);
    if (!variables.contains(name)) continue;
    const absl::StatusOr<TensorType> type =
        ToTensorType(variables[name]->type().dense_tensor().tensor());
    if (type.ok()) declared = *type;
  }
  ABSL_ASSIGN_OR_RETURN(summary.outputs, NamesByColumn(top, "fetch"));
  for (const std::string& name : summary.outputs) {
    if (!variables.contains(name)) continue;
    const absl::StatusOr<TensorType> type =
        ToTensorType(variables[name]->type().dense_tensor().tensor());
    if (type.ok()) summary.output_types[name] = *type;
  }
  for (const BlockDesc& block : program.blocks()) {
    for (const v1::OpDesc& op : block.ops()) {
      if (!IsFeedOrFetch(op)) ++summary.op_counts[op.type()];
    }
  }
  return summary;
}

absl::StatusOr<WeightTypes> WeightsOf(const ProgramDesc& program) {
  WeightTypes types;
  for (const BlockDesc& block : program.blocks()) {
    for (const VarDesc& variable : block.vars()) {
      if (!variable.persistable() || variable.type().type() != kDenseTensor) continue;
      ABSL_ASSIGN_OR_RETURN(types[variable.name()],
                            ToTensorType(variable.type().dense_tensor().tensor()));
    }
  }
  return types;
}

// Imports the blocks of a program. A Paddle block assigns to the variables of enclosing blocks, so
// the body made from it takes those variables as inputs and returns them.
class BlockReader {
 public:
  BlockReader(const ProgramDesc& program, const OpRegistry& ops, UnsupportedFeatures& unsupported)
      : program_(program), ops_(ops), unsupported_(unsupported) {
    for (const BlockDesc& block : program.blocks()) {
      for (const VarDesc& variable : block.vars()) {
        const auto& dims = variable.type().dense_tensor().tensor().dims();
        if (dims.size() == 1 && dims[0] == 1) single_values_.insert(variable.name());
      }
    }
  }

  absl::Status Read(int index, GraphBuilder& builder, int depth) {
    ABSL_RETURN_IF_ERROR(CheckNesting(depth));
    if (index < 0 || index >= program_.blocks_size() || !read_.insert(index).second) {
      return InvalidArgument("attribute 'sub_block' is ", index,
                             ", which is no block, or one in use");
    }
    const BlockDesc& block = program_.blocks(index);
    for (int position = 0; position < block.ops_size(); ++position) {
      const v1::OpDesc& op = block.ops(position);
      absl::Status status;
      if (op.type() == "while" || op.type() == "conditional_block") {
        status = ReadControlFlow(op, absl::StrCat("op ", position, " (", op.type(), ")"), builder,
                                 depth);
      } else if (ops_.schemas().contains(op.type())) {
        status = AddOpDesc(op, position, builder);
        if (status.ok()) status = KeepOneDimension(op, position, builder);
      } else if (!IsFeedOrFetch(op)) {
        unsupported_.AddOp(op.type());
      }
      ABSL_RETURN_IF_ERROR(unsupported_.Collect(status));
    }
    return absl::OkStatus();
  }

 private:
  // Before Paddle 2.5, removing every axis left the shape [1], which later ops may rely on.
  absl::Status KeepOneDimension(const v1::OpDesc& op, int position, GraphBuilder& builder) const {
    constexpr auto kRemovingAxes = std::to_array<std::string_view>(
        {"arg_max", "arg_min", "mean", "p_norm", "size", "slice", "squeeze2", "strided_slice"});
    if (!op.type().starts_with("reduce_") && std::ranges::count(kRemovingAxes, op.type()) == 0)
      return absl::OkStatus();
    const Strings out = ArgumentsOf(op.outputs(), "Out");
    if (out.size() != 1 || !single_values_.contains(out[0])) return absl::OkStatus();
    return builder.AddOp({"reshape2", {{"X", out}}, {{"Out", out}}, {{"shape", Ints{-1}}}},
                         position);
  }

  absl::Status ReadControlFlow(const v1::OpDesc& op, const std::string& label,
                               GraphBuilder& builder, int depth) {
    const bool loops = op.type() == "while";
    const Strings condition = ArgumentsOf(op.inputs(), loops ? "Condition" : "Cond");
    if (condition.size() != 1 || (!loops && !AttrOf(op, "is_scalar_condition").b())) {
      return Unimplemented(label, ": only one scalar condition is supported");
    }
    Strings written = ArgumentsOf(op.outputs(), "Out");
    if (loops) written.push_back(condition[0]);
    std::ranges::sort(written);
    written.erase(std::ranges::unique(written).begin(), written.end());
    for (const std::string& name : written) {
      ABSL_RETURN_IF_ERROR(CheckUtf8(name));
      if (builder.Defines(name)) continue;
      // What the variable holds if the block never runs.
      ABSL_RETURN_IF_ERROR(
          builder.AddOp({"fill_constant", {}, {{"Out", {name}}}, {{"shape", Ints{0}}}}, label));
    }
    OpSpec spec{loops ? "loop" : "if", {{"Cond", condition}}, {{loops ? "Final" : "Out", written}}};
    GraphBuilder body = builder.NewBody();
    if (loops) {
      ABSL_RETURN_IF_ERROR(AddLoopInputs(written, body));
    }
    ABSL_RETURN_IF_ERROR(
        WithContext(Read(AttrOf(op, "sub_block").block_idx(), body, depth + 1), label));
    if (loops) {
      spec.inputs.emplace_back("State", written);
      written.insert(written.begin(), condition[0]);
      ABSL_RETURN_IF_ERROR(
          AttachBody(std::move(body), written.size() + 1, written, "Captured", spec));
    } else {
      ABSL_RETURN_IF_ERROR(AttachBody(std::move(body), 0, written, "ThenInputs", spec));
      ABSL_RETURN_IF_ERROR(AttachBody(builder.NewBody(), 0, written, "ElseInputs", spec));
    }
    return builder.AddOp(spec, label);
  }

  const ProgramDesc& program_;
  const OpRegistry& ops_;
  UnsupportedFeatures& unsupported_;
  std::set<int> read_;
  std::set<std::string_view> single_values_;  // The variables that are declared as [1].
};

}  // namespace

absl::StatusOr<ModelSummary> SummarizeLegacy(const ModelFile& file) {
  ProgramDesc program;
  ABSL_RETURN_IF_ERROR(Parse(file, program));
  return Summarize(program);
}

absl::StatusOr<Graph> ImportLegacy(std::span<const ModelFile> files, const Strings& fetch,
                                   const OpRegistry& ops, HostAllocator& allocator) {
  ProgramDesc program;
  ABSL_RETURN_IF_ERROR(Parse(files[0], program));
  ABSL_ASSIGN_OR_RETURN(const ModelSummary summary, Summarize(program));
  GraphBuilder builder(ops);
  for (const auto& [name, declared] : summary.inputs) {
    ABSL_RETURN_IF_ERROR(builder.AddInput(name, declared));
  }
  ABSL_ASSIGN_OR_RETURN(const WeightTypes weights, WeightsOf(program));
  const absl::Status weights_status = AddWeights(weights, files, allocator, builder);
  UnsupportedFeatures unsupported;
  const absl::Status ops_status = BlockReader(program, ops, unsupported).Read(0, builder, 0);
  // Missing weights cause misleading errors in the ops, so report the weights first.
  ABSL_RETURN_IF_ERROR(unsupported.Finish(weights_status.ok() ? ops_status : weights_status));
  return std::move(builder).Finish(fetch.empty() ? summary.outputs : fetch);
}

}  // namespace opserve::paddle
