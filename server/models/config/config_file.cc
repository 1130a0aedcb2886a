#include "server/models/config/config_file.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/json/json.h>
#include <google/protobuf/text_format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "absl/strings/numbers.h"
#include "core/base/numbers.h"
#include "core/base/printable.h"
#include "core/base/suggest.h"
#include "core/base/text.h"

namespace opserve {
namespace {

namespace fs = std::filesystem;
namespace io = google::protobuf::io;

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::TextFormat;

bool HasEffect(const FieldDescriptor& field) {
  constexpr auto kWithoutEffect = std::to_array<std::string_view>({
      "ModelConfig.cc_model_filenames",
      "ModelConfig.metric_tags",
      "ModelConfig.model_metrics",
      "ModelConfig.model_operations",
      "ModelConfig.model_repository_agents",
      "ModelConfig.optimization",
      "ModelConfig.parameters",
      "ModelConfig.response_cache",
      "ModelConfig.runtime",
      "ModelDynamicBatching.preserve_ordering",
      "ModelDynamicBatching.priority_queue_policy",
      "ModelInput.is_non_linear_format_io",
      "ModelOutput.is_non_linear_format_io",
      "ModelQueuePolicy.allow_timeout_override",
      "ModelWarmup.count",
      "State.use_growable_memory",
      "State.use_same_buffer_for_input_output",
  });
  const std::string_view owner = field.containing_type()->name();
  if (owner == "ModelInstanceGroup") return field.name() == "kind";
  if (owner == "StrategyDirect" || owner == "StrategyOldest") return false;
  return std::ranges::count(kWithoutEffect, absl::StrCat(owner, ".", field.name())) == 0;
}

std::string SuggestKey(std::string_view key, std::string_view type_name) {
  const Descriptor* const type =
      inference::ModelConfig::descriptor()->file()->pool()->FindMessageTypeByName(type_name);
  std::vector<std::string> keys;
  for (int i = 0; type != nullptr && i < type->field_count(); ++i) {
    keys.emplace_back(type->field(i)->name());
  }
  return Suggest(key, keys);
}

class ParseErrors : public io::ErrorCollector {
 public:
  void RecordError(int line, io::ColumnNumber /*column*/, std::string_view message) override {
    status_.Update(InvalidArgument("line ", line + 1, ": ", Printable(message)));
  }

  // The parser warns of each key that it skips, quoting the message's type and then the key.
  void RecordWarning(int line, io::ColumnNumber /*column*/, std::string_view message) override {
    if (!unknown_key_.ok()) return;
    const std::vector<std::string_view> parts = absl::StrSplit(message, '"');
    const bool is_key = parts.size() == 5 && parts[1].starts_with("inference.");
    unknown_key_ = is_key ? InvalidArgument("line ", line + 1, ": unknown key ", Quote(parts[3]),
                                            SuggestKey(parts[3], parts[1]))
                          : InvalidArgument("line ", line + 1, ": ", Printable(message));
  }

  const absl::Status& status() const { return status_; }
  const absl::Status& unknown_key() const { return unknown_key_; }

 private:
  absl::Status status_;
  absl::Status unknown_key_;
};

// The text format allows `name [` for `name: [`, but the parser can skip an unknown field only in
// the second form. This adds the colons, and keeps line numbers unchanged.
std::string WithColons(std::string_view text, ParseErrors& errors) {
  io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  io::Tokenizer tokenizer(&stream, &errors);
  tokenizer.set_comment_style(io::Tokenizer::SH_COMMENT_STYLE);
  tokenizer.set_allow_f_after_float(true);
  std::string result;
  for (int line = 0; errors.status().ok() && tokenizer.Next();) {
    const io::Tokenizer::Token& token = tokenizer.current();
    if (token.text == "[" && tokenizer.previous().type == io::Tokenizer::TYPE_IDENTIFIER) {
      result += ':';
    }
    result.append(token.line - std::exchange(line, token.line), '\n');
    absl::StrAppend(&result, " ", token.text);
  }
  return result;
}

absl::Status CheckBackend(std::string_view setting, const std::string& value) {
  // These backends only run a model's file, as opserve does.
  constexpr std::array<std::string_view, 8> kCompatible = {
      "",       "opserve",      "onnxruntime", "onnxruntime_onnx",
      "paddle", "paddlepaddle", "fastdeploy",  "openvino"};
  if (std::ranges::count(kCompatible, value) > 0) return absl::OkStatus();
  return Unimplemented(setting, " ", Quote(value),
                       " is not supported; opserve runs ONNX and Paddle models");
}

absl::Status CheckSupported(const inference::ModelConfig& config) {
  std::vector<std::string> refused;
  const auto refuse = [&](bool is_set, std::string_view setting, std::string_view tensor = "") {
    if (is_set)
      refused.push_back(absl::StrCat(setting, tensor.empty() ? "" : " of " + Quote(tensor)));
  };
  refuse(config.has_ensemble_scheduling(), "ensemble_scheduling");
  refuse(config.sequence_batching().iterative_sequence(), "sequence_batching.iterative_sequence");
  refuse(config.model_transaction_policy().decoupled(), "model_transaction_policy.decoupled");
  refuse(config.batch_input_size() > 0, "batch_input");
  refuse(config.batch_output_size() > 0, "batch_output");
  for (const inference::ModelInput& input : config.input()) {
    refuse(input.is_shape_tensor(), "is_shape_tensor", input.name());
    refuse(input.allow_ragged_batch(), "allow_ragged_batch", input.name());
  }
  for (const inference::ModelOutput& output : config.output()) {
    refuse(output.is_shape_tensor(), "is_shape_tensor", output.name());
  }
  if (!refused.empty()) return Unimplemented("not supported: ", absl::StrJoin(refused, ", "));
  ABSL_RETURN_IF_ERROR(CheckBackend("backend", config.backend()));
  return CheckBackend("platform", config.platform());
}

// 0 if it is unknown.
int FirstLineOf(const FieldDescriptor* field, const TextFormat::ParseInfoTree* tree) {
  if (tree == nullptr) return 0;
  const absl::StatusOr<TextFormat::FieldLocation> found =
      field->is_repeated() ? tree->GetFieldLocation(field, 0) : tree->GetFieldLocation(field);
  return found.ok() ? found->full.start.line + 1 : 0;
}

// Notes the lines of the settings in `message`, whose path is `prefix`, and moves those that have
// no effect to `dropped`. `tree` is null if the lines are unknown.
void CollectSettings(Message& message, const TextFormat::ParseInfoTree* tree,
                     const std::string& prefix, SettingLocations& locations,
                     std::vector<std::string>& dropped) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* const field : fields) {
    const std::string path = absl::StrCat(prefix, field->name());
    const int line = FirstLineOf(field, tree);
    if (line > 0) locations.Add(path, line);
    if (!HasEffect(*field)) {
      dropped.push_back(Quote(field->name()) +
                        (line > 0 ? absl::StrCat(" (line ", line, ")") : ""));
      reflection.ClearField(&message, field);
    } else if (field->message_type() != nullptr && !field->is_map()) {
      const auto nested = [&](int index) {
        return tree == nullptr ? nullptr : tree->GetTreeForNested(field, index);
      };
      if (!field->is_repeated()) {
        CollectSettings(*reflection.MutableMessage(&message, field), nested(-1), path + ".",
                        locations, dropped);
        continue;
      }
      for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
        CollectSettings(*reflection.MutableRepeatedMessage(&message, field, i), nested(i),
                        absl::StrCat(path, ".", i, "."), locations, dropped);
      }
    }
  }
}

absl::StatusOr<ConfigFile> MakeConfigFile(inference::ModelConfig settings,
                                          const TextFormat::ParseInfoTree* tree,
                                          const std::string& source) {
  constexpr const char* kStrictShapes = "strict_shapes";
  ConfigFile config{.settings = std::move(settings), .locations = SettingLocations(source)};
  std::string strict_shapes = "true";
  auto& parameters = *config.settings.mutable_parameters();
  if (const auto found = parameters.find(kStrictShapes); found != parameters.end()) {
    strict_shapes = found->second.string_value();
    parameters.erase(found);
  }
  if (!absl::SimpleAtob(strict_shapes, &config.strict_shapes)) {
    return InvalidArgument(source, ": the parameter ", kStrictShapes, " is ", Quote(strict_shapes),
                           ", not true or false");
  }
  if (const auto found = parameters.find("max_error"); found != parameters.end()) {
    const std::string& text = found->second.string_value();
    if (!absl::SimpleAtod(text, &config.max_error)) {
      return InvalidArgument(source, ": the parameter max_error is ", Quote(text),
                             ", not a number such as 0.01");
    }
    parameters.erase(found);
  }
  std::vector<std::string> dropped;
  CollectSettings(config.settings, tree, "", config.locations, dropped);
  if (!dropped.empty()) {
    spdlog::warn("{}: these settings have no effect here: {}", source,
                 absl::StrJoin(dropped, ", "));
  }
  return config;
}

absl::Status ParseText(std::string_view text, inference::ModelConfig& settings,
                       TextFormat::ParseInfoTree& tree) {
  constexpr int kMaxNesting = 32;
  ParseErrors errors;
  const std::string regular = WithColons(text, errors);
  ABSL_RETURN_IF_ERROR(errors.status());
  TextFormat::Parser parser;
  parser.RecordErrorsTo(&errors);
  parser.WriteLocationsTo(&tree);
  // The keys inside an unsupported setting are unknown too. Skip them for now, so that the error
  // names the setting.
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kMaxNesting);
  if (!parser.ParseFromString(regular, &settings)) {
    return errors.status().ok() ? InvalidArgument("it does not parse") : errors.status();
  }
  ABSL_RETURN_IF_ERROR(CheckSupported(settings));
  return errors.unknown_key();
}

absl::Status ParseJson(std::string_view json, inference::ModelConfig& settings) {
  // As with text, an unsupported setting is reported before the unknown keys inside it.
  for (const bool lenient : {true, false}) {
    google::protobuf::json::ParseOptions options;
    options.ignore_unknown_fields = lenient;
    settings.Clear();
    const absl::Status parsed =
        google::protobuf::json::JsonStringToMessage(json, &settings, options);
    if (!parsed.ok()) return InvalidArgument(Printable(parsed.message()));
    ABSL_RETURN_IF_ERROR(CheckSupported(settings));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ConfigFile> ReadConfigFile(const fs::path& folder) {
  const fs::path path = folder / "config.pbtxt";
  std::error_code error;
  if (fs::symlink_status(path, error).type() == fs::file_type::not_found) return ConfigFile();
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
  const std::string source = Quote(path.string());
  inference::ModelConfig settings;
  TextFormat::ParseInfoTree tree;
  ABSL_RETURN_IF_ERROR(WithContext(ParseText(text, settings, tree), source));
  if (!settings.name().empty() && settings.name() != folder.filename()) {
    spdlog::warn("{}: the model has its folder's name, not {}", source, Quote(settings.name()));
  }
  return MakeConfigFile(std::move(settings), &tree, source);
}

absl::StatusOr<ConfigFile> ParseConfigJson(std::string_view json) {
  const std::string source = "parameter 'config'";
  inference::ModelConfig settings;
  ABSL_RETURN_IF_ERROR(WithContext(ParseJson(json, settings), source));
  return MakeConfigFile(std::move(settings), nullptr, source);
}

absl::StatusOr<fs::path> PathInside(const fs::path& folder, const std::string& name,
                                    std::string_view setting) {
  const fs::path relative = fs::path(name).lexically_normal();
  if (name.find('\0') != std::string::npos || relative.empty() || relative.is_absolute() ||
      *relative.begin() == "..") {
    return InvalidArgument(setting, " ", Quote(name), " must name a file inside ",
                           Quote(folder.string()));
  }
  return folder / relative;
}

absl::StatusOr<std::string> ReadTextFile(const fs::path& path) {
  constexpr size_t kMaxBytes = 16 << 20;
  std::error_code error;
  const size_t size = fs::file_size(path, error);
  if (error) return InvalidArgument("cannot read ", Quote(path.string()), ": ", error.message());
  if (size > kMaxBytes) {
    return InvalidArgument(Quote(path.string()), " is larger than ", FormatBytes(kMaxBytes));
  }
  std::string text(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(text.data(), std::ssize(text))) {
    return InvalidArgument("cannot read ", Quote(path.string()));
  }
  DecodedText decoded = DecodeText(text);
  if (decoded.is_binary) {
    return InvalidArgument(Quote(path.string()), " is not text in UTF-8; is it in UTF-16?");
  }
  return std::move(decoded.text);
}

}  // namespace opserve
