#include "core/formats/paddle/importer.h"

#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "core/formats/opdesc/op_desc.h"
#include "core/formats/paddle/weights.h"

namespace opserve {
namespace {

constexpr int kDenseTensor = 7;

// Sorted by name, which is the order of the weights in their file.
using Variables = std::map<std::string, const paddle::VarDesc*>;

absl::Status CheckKind(const ModelFile& file) {
  if (file.bytes.starts_with("version https://git-lfs")) {
    return InvalidArgument(Quote(file.name), " is a Git LFS pointer; run `git lfs pull`");
  }
  if (file.bytes.starts_with('\x80')) {
    return InvalidArgument(Quote(file.name),
                           " is a training checkpoint; export the model with paddle.jit.save");
  }
  if (absl::EndsWithIgnoreCase(file.name, ".onnx") ||
      absl::EndsWithIgnoreCase(file.name, ".json")) {
    return Unimplemented(Quote(file.name), ": only Paddle's .pdmodel format is supported");
  }
  return absl::OkStatus();
}

bool IsPort(const v1::OpDesc& op) { return op.type() == "feed" || op.type() == "fetch"; }

// The variables of the feed or the fetch ops, in the order of their columns.
absl::StatusOr<Strings> Ports(const paddle::BlockDesc& block, std::string_view type) {
  std::multimap<int, std::string> by_column;
  for (const v1::OpDesc& op : block.ops()) {
    if (op.type() != type) continue;
    const auto& slots = type == "feed" ? op.outputs() : op.inputs();
    if (slots.size() != 1 || slots[0].arguments_size() != 1) {
      return InvalidArgument("a ", type, " op must have one variable");
    }
    int column = 0;
    for (const v1::OpDesc::Attr& attr : op.attrs()) {
      if (attr.name() == "col") column = attr.i();
    }
    ABSL_RETURN_IF_ERROR(CheckText(slots[0].arguments(0)));
    by_column.emplace(column, slots[0].arguments(0));
  }
  Strings names;
  for (auto& [column, name] : by_column) names.push_back(std::move(name));
  return names;
}

// Tries every op, so that one message names all that is missing.
absl::Status CheckSupported(const paddle::ProgramDesc& program, const OpRegistry& ops) {
  std::map<std::string, int> unknown;
  Strings problems;
  GraphBuilder trial(ops);
  for (const paddle::BlockDesc& block : program.blocks()) {
    for (int position = 0; position < block.ops_size(); ++position) {
      const v1::OpDesc& op = block.ops(position);
      ABSL_RETURN_IF_ERROR(CheckText(op.type()));
      if (IsPort(op)) continue;
      if (!ops.schemas().contains(op.type())) {
        ++unknown[op.type()];
      } else if (const absl::Status status = AddOpDesc(op, position, trial);
                 absl::IsUnimplemented(status)) {
        problems.emplace_back(status.message());
      }
    }
  }
  Strings listed;
  for (const auto& [type, count] : unknown) {
    listed.push_back(absl::StrCat("op ", Quote(type), " (", count, "x)"));
  }
  listed.insert(listed.end(), problems.begin(), problems.end());
  if (listed.empty()) return absl::OkStatus();
  return Unimplemented("the model uses what is not supported: ", absl::StrJoin(listed, "; "));
}

absl::Status AddInputs(const paddle::BlockDesc& block, const Variables& variables,
                       GraphBuilder& builder) {
  ABSL_ASSIGN_OR_RETURN(const Strings names, Ports(block, "feed"));
  for (const std::string& name : names) {
    std::optional<TensorType> declared;
    if (const auto found = variables.find(name); found != variables.end()) {
      ABSL_ASSIGN_OR_RETURN(declared,
                            paddle::ToTensorType(found->second->type().dense_tensor().tensor()));
    }
    ABSL_RETURN_IF_ERROR(builder.AddInput(name, std::move(declared)));
  }
  return absl::OkStatus();
}

absl::Status AddWeights(const Variables& variables, std::span<const ModelFile> files,
                        HostAllocator& allocator, GraphBuilder& builder) {
  std::string_view rest = files.size() > 1 ? files[1].bytes : "";
  for (const auto& [name, variable] : variables) {
    if (!variable->persistable()) continue;
    if (files.size() < 2) {
      return InvalidArgument("the weights of ", Quote(files[0].name),
                             " are missing; they belong beside it, in a .pdiparams file");
    }
    ABSL_ASSIGN_OR_RETURN(const TensorType declared,
                          paddle::ToTensorType(variable->type().dense_tensor().tensor()));
    absl::StatusOr<Tensor> weight = paddle::ReadWeight(rest, declared, allocator);
    if (!weight.ok()) {
      return WithContext(weight.status(), "weight " + Quote(name) + " in " + Quote(files[1].name));
    }
    ABSL_RETURN_IF_ERROR(builder.AddConstant(name, *std::move(weight)));
  }
  if (rest.empty()) return absl::OkStatus();
  return InvalidArgument(Quote(files[1].name), " has ", rest.size(),
                         " bytes after the last weight; are these another model's weights?");
}

}  // namespace

absl::StatusOr<Graph> ImportPaddle(std::span<const ModelFile> files, const Strings& fetch,
                                   const OpRegistry& ops, HostAllocator& allocator) {
  for (const ModelFile& file : files) ABSL_RETURN_IF_ERROR(CheckKind(file));
  if (files.empty() || files.size() > 2) {
    return InvalidArgument("a model is a .pdmodel and a .pdiparams, not ", files.size(), " files");
  }
  paddle::ProgramDesc program;
  if (!program.ParseFromString(files[0].bytes) || program.blocks().empty()) {
    return InvalidArgument(Quote(files[0].name), " is not a Paddle program, or is truncated");
  }
  ABSL_RETURN_IF_ERROR(CheckSupported(program, ops));
  const paddle::BlockDesc& block = program.blocks(0);
  Variables variables;
  for (const paddle::VarDesc& variable : block.vars()) {
    ABSL_RETURN_IF_ERROR(CheckText(variable.name()));
    if (variable.type().type() == kDenseTensor) variables[variable.name()] = &variable;
  }
  GraphBuilder builder(ops);
  ABSL_RETURN_IF_ERROR(AddInputs(block, variables, builder));
  ABSL_RETURN_IF_ERROR(AddWeights(variables, files, allocator, builder));
  for (int position = 0; position < block.ops_size(); ++position) {
    if (IsPort(block.ops(position))) continue;
    ABSL_RETURN_IF_ERROR(AddOpDesc(block.ops(position), position, builder));
  }
  ABSL_ASSIGN_OR_RETURN(const Strings outputs, Ports(block, "fetch"));
  return std::move(builder).Finish(fetch.empty() ? outputs : fetch);
}

}  // namespace opserve
