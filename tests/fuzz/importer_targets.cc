// Models' files, from their import to their kernels. An input is the program, and then for each
// further file a line break, "--file NAME", a line break and its bytes.

#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/base/text.h"
#include "core/formats/onnx/importer.h"
#include "core/formats/opdesc/op_desc.h"
#include "core/formats/paddle/importer.h"
#include "tests/fuzz/invariants.h"
#include "tests/fuzz/proto_mutator.h"
#include "tests/fuzz/runner.h"
#include "tests/fuzz/targets.h"
#include "tests/fuzz/text_mutator.h"

namespace opserve::fuzz {
namespace {

constexpr std::string_view kSeparator = "\n--file ";

void CheckSummary(const absl::StatusOr<ModelSummary>& summary) {
  if (!Accepted(summary.status())) return;
  Strings names = summary->outputs;
  for (const auto& [name, type] : summary->inputs) names.push_back(name);
  for (const auto& [name, count] : summary->op_counts) names.push_back(name);
  for (const std::string& name : names) Require(CheckUtf8(name).ok(), "a name is UTF-8", name);
}

void RunOnDeclaredInputs(Graph graph) {
  NamedTensors feeds;
  for (const ValueId input : graph.inputs) {
    const Value& value = graph.values[input];
    TensorType type = value.declared.value_or(TensorType{DType::kFloat32, {2}});
    std::ranges::replace(type.shape, -1, 2);
    const std::optional<Tensor> tensor = MakeFeed(type);
    if (!tensor) return;
    feeds.emplace_back(value.name, *tensor);
  }
  RunGraph(std::move(graph), feeds);
}

void Import(std::string_view input, std::string_view program_name) {
  // Each file has memory of its own, so that the sanitizer sees a read past its end.
  std::vector<std::vector<char>> contents;
  std::vector<ModelFile> files;
  for (const std::string_view part : absl::StrSplit(input, kSeparator)) {
    std::pair<std::string_view, std::string_view> file(program_name, part);
    if (!files.empty()) file = absl::StrSplit(part, absl::MaxSplits('\n', 1));
    const std::vector<char>& bytes = contents.emplace_back(file.second.begin(), file.second.end());
    files.push_back({std::string(file.first), {bytes.data(), bytes.size()}});
  }
  if (files.empty()) return;
  const Platform& platform = SmallPlatform();
  CheckSummary((IsOnnx(files) ? SummarizeOnnx : SummarizePaddle)(files[0]));
  absl::StatusOr<Graph> graph =
      (IsOnnx(files) ? ImportOnnx : ImportPaddle)(files, {}, platform.ops(), platform.allocator());
  if (Accepted(graph.status())) RunOnDeclaredInputs(*std::move(graph));
}

// `type` is that of the program's message, or empty for JSON.
std::string MutateFiles(std::string_view input, std::string_view type, Rng& rng) {
  Strings files = absl::StrSplit(input, kSeparator);
  if (files.empty()) return "";
  if (files.size() > 1 && rng.OneIn(4)) {
    std::string& weights = files[1 + rng.Below(files.size() - 1)];
    weights = MutateBytes(weights, rng);
  } else {
    files[0] = type.empty() ? MutateText(files[0], rng) : MutateProto(type, files[0], rng);
    if (files[0].empty()) return "";
  }
  return absl::StrJoin(files, kSeparator);
}

}  // namespace

constexpr Target kOnnxTarget = {
    "onnx", [](std::string_view input) { Import(input, "model.onnx"); },
    [](std::string_view input, Rng& rng) { return MutateFiles(input, "onnx.ModelProto", rng); }};

constexpr Target kPaddle2Target = {
    "paddle2", [](std::string_view input) { Import(input, "inference.pdmodel"); },
    [](std::string_view input, Rng& rng) {
      return MutateFiles(input, "opserve.paddle.ProgramDesc", rng);
    }};

constexpr Target kPaddle3Target = {
    "paddle3", [](std::string_view input) { Import(input, "inference.json"); },
    [](std::string_view input, Rng& rng) { return MutateFiles(input, "", rng); }};

}  // namespace opserve::fuzz
