#include "server/kserve/config_file.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/json/json.h>
#include <google/protobuf/text_format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "core/base/numbers.h"
#include "core/base/plain_text.h"
#include "core/base/printable.h"

namespace opserve::kserve {
namespace {

namespace fs = std::filesystem;
namespace io = google::protobuf::io;

class Remarks : public io::ErrorCollector {
 public:
  void RecordError(int line, io::ColumnNumber /*column*/, std::string_view message) override {
    status_.Update(InvalidArgument("line ", line + 1, ": ", Printable(message)));
  }

  // The parser warns of each field that it passes over, and quotes its name last.
  void RecordWarning(int line, io::ColumnNumber /*column*/, std::string_view message) override {
    const std::vector<std::string_view> parts = absl::StrSplit(message, '"');
    if (parts.size() < 3) return;
    skipped_.push_back(absl::StrCat(Quote(parts[parts.size() - 2]), " (line ", line + 1, ")"));
  }

  const absl::Status& status() const { return status_; }
  const std::vector<std::string>& skipped() const { return skipped_; }

 private:
  absl::Status status_;
  std::vector<std::string> skipped_;
};

// The format lets `name [` stand for `name: [`, but the parser passes over an unknown field only in
// the second form. Lines keep their numbers.
std::string WithColons(std::string_view text, Remarks& remarks) {
  io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  io::Tokenizer tokenizer(&stream, &remarks);
  tokenizer.set_comment_style(io::Tokenizer::SH_COMMENT_STYLE);
  tokenizer.set_allow_f_after_float(true);
  std::string result;
  for (int line = 0; remarks.status().ok() && tokenizer.Next();) {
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
  // Each runs a model's file and nothing else, as we do.
  constexpr std::array<std::string_view, 8> kLikeOurs = {
      "",       "opserve",      "onnxruntime", "onnxruntime_onnx",
      "paddle", "paddlepaddle", "fastdeploy",  "openvino"};
  if (std::ranges::count(kLikeOurs, value) > 0) return absl::OkStatus();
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
  refuse(config.has_sequence_batching(), "sequence_batching");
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

absl::StatusOr<inference::ModelConfig> ParseConfigText(std::string_view text, Remarks& remarks) {
  constexpr int kMaxNesting = 32;
  const std::string regular = WithColons(text, remarks);
  ABSL_RETURN_IF_ERROR(remarks.status());
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&remarks);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kMaxNesting);
  inference::ModelConfig config;
  if (!parser.ParseFromString(regular, &config)) {
    return remarks.status().ok() ? InvalidArgument("it does not parse") : remarks.status();
  }
  ABSL_RETURN_IF_ERROR(CheckSupported(config));
  return config;
}

}  // namespace

absl::StatusOr<inference::ModelConfig> ReadConfigFile(const fs::path& folder) {
  const fs::path path = folder / "config.pbtxt";
  std::error_code error;
  if (fs::symlink_status(path, error).type() == fs::file_type::not_found) {
    return inference::ModelConfig();
  }
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadText(path));
  Remarks remarks;
  absl::StatusOr<inference::ModelConfig> config = ParseConfigText(text, remarks);
  if (!config.ok()) return WithContext(config.status(), Quote(path.string()));
  if (!remarks.skipped().empty()) {
    spdlog::warn("{}: these settings have no effect here: {}", Quote(path.string()),
                 absl::StrJoin(remarks.skipped(), ", "));
  }
  if (!config->name().empty() && config->name() != folder.filename()) {
    spdlog::warn("{}: the model has its folder's name, not {}", Quote(path.string()),
                 Quote(config->name()));
  }
  return config;
}

absl::StatusOr<inference::ModelConfig> ParseConfigJson(std::string_view json) {
  constexpr std::string_view kSource = "parameter 'config'";
  google::protobuf::json::ParseOptions options;
  options.ignore_unknown_fields = true;
  inference::ModelConfig config;
  const absl::Status parsed = google::protobuf::json::JsonStringToMessage(json, &config, options);
  if (!parsed.ok()) return InvalidArgument(kSource, ": ", Printable(parsed.message()));
  ABSL_RETURN_IF_ERROR(WithContext(CheckSupported(config), kSource));
  return config;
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

absl::StatusOr<std::string> ReadText(const fs::path& path) {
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
  if (text.find('\0') != std::string::npos) {
    return InvalidArgument(Quote(path.string()), " is not text in UTF-8; is it in UTF-16?");
  }
  return PlainText(text);
}

}  // namespace opserve::kserve
