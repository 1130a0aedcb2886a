#include "core/formats/paddle/pir_program.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/suggest.h"
#include "core/formats/paddle/bodies.h"
#include "core/formats/paddle/pir_json.h"
#include "core/formats/paddle/pir_ops.h"
#include "core/formats/paddle/weights.h"
#include "core/formats/unsupported.h"

namespace opserve::paddle {
namespace {

// Lists of lists can expand a small file without bound, so the bytes of their names are limited.
constexpr int64_t kNameBytesPerFileByte = 64;

template <typename T>
T AttrOr(const PirNode& node, std::string_view name, const T& fallback) {
  const T* const value = std::get_if<T>(node.attrs.Find(name));
  return value == nullptr ? fallback : *value;
}

std::string NameOf(const PirNode& node) { return AttrOr<std::string>(node, "name", ""); }

std::string WithoutDialect(const std::string& name) { return name.substr(name.find('.') + 1); }

Strings Words(std::string_view text) { return absl::StrSplit(text, ' ', absl::SkipEmpty()); }

bool IsSource(const PirNode& node) {
  return (node.name == "p" || node.name == "1.data" || node.name == "1.feed") &&
         node.results.size() == 1;
}

void CountOps(const PirBlock& block, ModelSummary& summary) {
  for (const PirNode& node : block.nodes) {
    if (!IsSource(node) && node.name != "1.fetch" && node.name != kScratchParameter)
      ++summary.op_counts[WithoutDialect(node.name)];
    for (const PirBlock& inner : node.blocks) CountOps(inner, summary);
  }
}

ModelSummary Summarize(const PirBlock& top) {
  ModelSummary summary{.format = "Paddle 3"};
  std::multimap<int64_t, std::string> by_column;
  for (const PirNode& node : top.nodes) {
    if (IsSource(node) && node.name != "p")
      summary.inputs.emplace_back(NameOf(node), node.results[0].type);
    if (node.name != "1.fetch") continue;
    by_column.emplace(AttrOr<int64_t>(node, "col", 0), NameOf(node));
    if (node.results.empty()) continue;
    if (const std::optional<TensorType>& type = node.results[0].type)
      summary.output_types[NameOf(node)] = *type;
  }
  for (const auto& [column, name] : by_column) summary.outputs.push_back(name);
  CountOps(top, summary);
  return summary;
}

Attributes TranslateAttributes(const Attributes& given, std::string_view rules) {
  Attributes attrs;
  std::map<std::string, std::string> renames = {{"persistable", ""}};
  for (const std::string& rule : Words(rules)) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(rule, absl::ByAnyChar("=:"));
    if (rule[parts.first.size()] == '=') {
      renames.insert(parts);
    } else if (int64_t number = 0; absl::SimpleAtoi(parts.second, &number)) {
      attrs.Set(parts.first, number);
    } else if (parts.second == "true" || parts.second == "false") {
      attrs.Set(parts.first, parts.second == "true");
    } else {
      attrs.Set(parts.first, parts.second);
    }
  }
  for (const auto& [name, value] : given) {
    const auto renamed = renames.find(name);
    if (renamed == renames.end()) attrs.Set(name, value);
    if (renamed != renames.end() && !renamed->second.empty()) attrs.Set(renamed->second, value);
  }
  return attrs;
}

// Translates the blocks of one program into our ops.
class Translator {
 public:
  Translator(const OpRegistry& ops, UnsupportedFeatures& unsupported, size_t file_bytes)
      : ops_(ops),
        unsupported_(unsupported),
        name_bytes_left_(kNameBytesPerFileByte * file_bytes) {}

  // Returns what the block yields.
  absl::StatusOr<Strings> Translate(const PirBlock& block, GraphBuilder& builder) {
    for (size_t position = 0; position < block.nodes.size(); ++position) {
      const PirNode& node = block.nodes[position];
      if (node.name == "2.yield") return VariablesOf(node.operands);
      absl::flat_hash_set<int64_t> ids;
      for (const PirResult& result : node.results) {
        if (!ids.insert(result.id).second)
          return InvalidArgument("value ", result.id, " is defined twice");
        Strings& names = variables_[result.id] = {};
        for (size_t i = 0; i < result.list_size.value_or(1); ++i) {
          names.push_back(
              absl::StrCat("%", result.id, result.list_size ? absl::StrCat(".", i) : ""));
        }
      }
      const std::string label = absl::StrCat("op ", position, " (", WithoutDialect(node.name), ")");
      ABSL_RETURN_IF_ERROR(unsupported_.Collect(TranslateNode(node, label, builder)));
    }
    return Strings();
  }

 private:
  // The variables of some values, each a tensor or a list of them.
  absl::StatusOr<Strings> VariablesOf(std::span<const int64_t> ids) {
    Strings names;
    for (const int64_t id : ids) {
      if (id == 0) continue;
      const auto found = variables_.find(id);
      if (found == variables_.end()) {
        return Unimplemented("value ", id,
                             " is read, but is undefined or computed only in training");
      }
      for (const std::string& name : found->second) {
        name_bytes_left_ -= static_cast<int64_t>(sizeof(std::string) + name.size());
        if (name_bytes_left_ < 0)
          return InvalidArgument("value ", id,
                                 " is read too often, in lists that repeat each other");
        names.push_back(name);
      }
    }
    return names;
  }

  Strings ResultsOf(const PirNode& node) {
    Strings names;
    for (const PirResult& result : node.results) {
      std::ranges::copy(variables_[result.id], std::back_inserter(names));
    }
    return names;
  }

  absl::Status TranslateNode(const PirNode& node, const std::string& label, GraphBuilder& builder) {
    if (IsSource(node)) {
      variables_[node.results[0].id] = {NameOf(node)};
      return absl::OkStatus();
    }
    if (node.name == kScratchParameter && node.results.size() == 1) {
      variables_.erase(node.results[0].id);
      return absl::OkStatus();
    }
    if (!node.unreadable.empty()) {
      return Unimplemented(label, ": the value of attribute ", QuoteAll(node.unreadable));
    }
    const std::string_view name = absl::StripSuffix(absl::StripPrefix(node.name, "1."), "_");
    const PirOp* const mapping = node.name.starts_with("1.") ? FindPirOp(name) : nullptr;
    if (mapping != nullptr && ops_.schemas().contains(mapping->op)) {
      return AddMapped(node, *mapping, label, builder);
    }
    ABSL_ASSIGN_OR_RETURN(const Strings operands, VariablesOf(node.operands));
    if (node.name.starts_with("0.")) return Regroup(node, operands);
    if (name == "if") return AddIf(node, operands, label, builder);
    if (name == "while") return AddWhile(node, operands, label, builder);
    if (name == "linear_v2") return AddLinear(node, operands, label, builder);
    if (name == "fetch")
      return builder.AddOp({"assign", {{"X", operands}}, {{"Out", {NameOf(node)}}}}, label);
    if (name == "full_int_array") {
      const Ints values = AttrOr(node, "value", Ints());
      const Attributes attrs = {{"shape", Ints{std::ssize(values)}},
                                {"dtype", PaddleNumber(DType::kInt64)},
                                {"int64_values", values}};
      return builder.AddOp({"assign_value", {}, {{"Out", ResultsOf(node)}}, attrs}, label);
    }
    unsupported_.AddOp(WithoutDialect(node.name));
    return absl::OkStatus();
  }

  // The built-in ops only pack and unpack lists.
  absl::Status Regroup(const PirNode& node, const Strings& operands) {
    const int64_t index = AttrOr<int64_t>(node, "index", -1);
    if (node.name == "0.combine" && node.results.size() == 1) {
      variables_[node.results[0].id] = operands;
    } else if (node.name == "0.split" && node.results.size() == operands.size()) {
      for (size_t i = 0; i < operands.size(); ++i) variables_[node.results[i].id] = {operands[i]};
    } else if (node.name == "0.slice" && node.results.size() == 1 && index >= 0 &&
               index < std::ssize(operands)) {
      variables_[node.results[0].id] = {operands[index]};
    } else {
      unsupported_.AddOp("builtin." + WithoutDialect(node.name));
    }
    return absl::OkStatus();
  }

  absl::Status AddMapped(const PirNode& node, const PirOp& mapping, const std::string& label,
                         GraphBuilder& builder) {
    OpSpec spec{.type = std::string(mapping.op),
                .attrs = TranslateAttributes(node.attrs, mapping.attributes)};
    const Strings roles = Words(mapping.operands);
    if (node.operands.size() > roles.size()) {
      return Unimplemented(label, " with ", node.operands.size(), " operands");
    }
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (roles[i] == "-" || node.operands[i] == 0) continue;
      ABSL_ASSIGN_OR_RETURN(Strings names, VariablesOf({&node.operands[i], 1}));
      const Strings choices = absl::StrSplit(roles[i], '|');
      const std::string& role =
          literals_.contains(node.operands[i]) ? choices.front() : choices.back();
      (role[0] == '@' ? spec.tensor_attrs : spec.inputs)
          .emplace_back(absl::StripPrefix(role, "@"), std::move(names));
    }
    const Strings slots = Words(mapping.results);
    // An in-place op overwrites its first operand, so later readers must see the result.
    if (node.name.ends_with('_') && node.results.size() == 1 && !node.operands.empty()) {
      ABSL_ASSIGN_OR_RETURN(variables_[node.results[0].id], VariablesOf({node.operands.data(), 1}));
      literals_.erase(node.operands[0]);
    }
    for (size_t i = 0; i < node.results.size(); ++i) {
      if (i < slots.size()) {
        spec.outputs.emplace_back(slots[i], variables_[node.results[i].id]);
      } else {
        variables_.erase(node.results[i].id);
      }
    }
    if (node.name == "1.full" && !node.results.empty()) literals_.insert(node.results[0].id);
    return builder.AddOp(spec, label);
  }

  absl::Status AddLinear(const PirNode& node, const Strings& operands, const std::string& label,
                         GraphBuilder& builder) {
    if (operands.size() != 3) return InvalidArgument(label, " must have 3 operands");
    const OpSpec::Slots out = {{"Out", ResultsOf(node)}};
    const Attributes attrs = {{"trans_y", AttrOr(node, "transpose_weight", false)}};
    ABSL_RETURN_IF_ERROR(builder.AddOp(
        {"matmul_v2", {{"X", {operands[0]}}, {"Y", {operands[1]}}}, out, attrs}, label));
    return builder.AddOp({"elementwise_add", {{"X", out[0].second}, {"Y", {operands[2]}}}, out},
                         label);
  }

  absl::Status AddIf(const PirNode& node, const Strings& operands, const std::string& label,
                     GraphBuilder& builder) {
    if (node.blocks.size() != 2) return InvalidArgument(label, " must have 2 blocks");
    OpSpec spec{"if", {{"Cond", operands}}, {{"Out", ResultsOf(node)}}};
    for (size_t i = 0; i < 2; ++i) {
      GraphBuilder body = builder.NewBody();
      ABSL_ASSIGN_OR_RETURN(const Strings yielded, Translate(node.blocks[i], body));
      ABSL_RETURN_IF_ERROR(
          AttachBody(std::move(body), 0, yielded, i == 0 ? "ThenInputs" : "ElseInputs", spec));
    }
    return builder.AddOp(spec, label);
  }

  absl::Status AddWhile(const PirNode& node, const Strings& operands, const std::string& label,
                        GraphBuilder& builder) {
    if (node.blocks.size() != 1 || operands.empty()) {
      return InvalidArgument(label, " must have a condition and 1 block");
    }
    OpSpec spec{"loop",
                {{"Cond", {operands[0]}}, {"State", {operands.begin() + 1, operands.end()}}},
                {{"Final", ResultsOf(node)}}};
    Strings state;
    for (const int64_t id : node.blocks[0].arguments)
      variables_[id] = {state.emplace_back(absl::StrCat("%", id))};
    GraphBuilder body = builder.NewBody();
    ABSL_RETURN_IF_ERROR(AddLoopInputs(state, body));
    ABSL_ASSIGN_OR_RETURN(const Strings yielded, Translate(node.blocks[0], body));
    ABSL_RETURN_IF_ERROR(AttachBody(std::move(body), state.size() + 2, yielded, "Captured", spec));
    return builder.AddOp(spec, label);
  }

  const OpRegistry& ops_;
  UnsupportedFeatures& unsupported_;
  int64_t name_bytes_left_;
  absl::flat_hash_map<int64_t, Strings> variables_;
  absl::flat_hash_set<int64_t> literals_;
};

}  // namespace

absl::StatusOr<ModelSummary> SummarizePir(const ModelFile& file) {
  ABSL_ASSIGN_OR_RETURN(const PirBlock top, ParsePir(file));
  return Summarize(top);
}

absl::StatusOr<Graph> ImportPir(std::span<const ModelFile> files, const Strings& fetch,
                                const OpRegistry& ops, HostAllocator& allocator) {
  ABSL_ASSIGN_OR_RETURN(const PirBlock top, ParsePir(files[0]));
  const ModelSummary summary = Summarize(top);
  GraphBuilder builder(ops);
  for (const auto& [name, declared] : summary.inputs) {
    ABSL_RETURN_IF_ERROR(builder.AddInput(name, declared));
  }
  UnsupportedFeatures unsupported;
  WeightTypes weights;
  for (const PirNode& node : top.nodes) {
    if (node.name != "p") continue;
    if (const std::optional<TensorType>& type = node.results[0].type) {
      weights[NameOf(node)] = *type;
    } else {
      unsupported.Add("the type of weight " + Quote(NameOf(node)));
    }
  }
  const absl::Status weights_status = AddWeights(weights, files, allocator, builder);
  const absl::Status ops_status =
      Translator(ops, unsupported, files[0].bytes.size()).Translate(top, builder).status();
  // Missing weights cause misleading errors in the ops, so report the weights first.
  ABSL_RETURN_IF_ERROR(unsupported.Finish(weights_status.ok() ? ops_status : weights_status));
  return std::move(builder).Finish(fetch.empty() ? summary.outputs : fetch);
}

}  // namespace opserve::paddle
