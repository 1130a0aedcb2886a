#include "client/cli/graph_file.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/json/json.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/ascii.h"
#include "client/cli/files.h"
#include "client/cpp/model_files.h"
#include "core/base/printable.h"
#include "core/base/text.h"

namespace opserve::cli {
namespace {

using Json = nlohmann::ordered_json;

// The field of OpDesc.Attr for a value in the short form, or null.
const char* FieldOf(const Json& value) {
  const auto all = [&](bool (Json::*test)() const) {
    return value.is_array() && std::ranges::all_of(value, test);
  };
  if (value.is_boolean()) return "b";
  if (value.is_number_integer()) return "l";
  if (value.is_number()) return "float64";
  if (value.is_string()) return "s";
  if (all(&Json::is_number_integer)) return "longs";
  if (all(&Json::is_number)) return "float64s";
  if (all(&Json::is_boolean)) return "bools";
  return all(&Json::is_string) ? "strings" : nullptr;
}

Json AsList(const Json& value) { return value.is_array() ? value : Json::array({value}); }

// Rewrites slots and attributes that are given as objects into the lists of protobuf's JSON.
absl::Status ExpandShortForm(Json& op) {
  for (const char* key : {"inputs", "outputs", "attrs"}) {
    if (!op.contains(key) || !op[key].is_object()) continue;
    Json list = Json::array();
    for (const auto& [name, value] : op[key].items()) {
      if (std::string_view(key) != "attrs") {
        list.push_back({{"parameter", name}, {"arguments", AsList(value)}});
      } else if (const char* field = FieldOf(value)) {
        list.push_back({{"name", name}, {field, value}});
      } else {
        return InvalidArgument(
            "attribute ", Quote(name), " is ", Quote(value.dump()),
            ": it must be a bool, a number, a string, or a list of one of these");
      }
    }
    op[key] = std::move(list);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<v1::Graph>> ParseJson(std::string_view text) {
  Json json;
  try {
    json = Json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    return InvalidArgument(Printable(error.what()));
  }
  if (json.is_array() || json.contains("type")) json = Json::object({{"ops", AsList(json)}});
  if (json.contains("fetch")) json["fetch"] = AsList(json["fetch"]);
  for (size_t i = 0; json.contains("ops") && json["ops"].is_array() && i < json["ops"].size();
       ++i) {
    ABSL_RETURN_IF_ERROR(WithContext(ExpandShortForm(json["ops"][i]), absl::StrCat("op ", i)));
  }
  v1::Graph graph;
  const absl::Status parsed = google::protobuf::json::JsonStringToMessage(json.dump(), &graph);
  if (!parsed.ok()) return InvalidArgument(Printable(parsed.message()));
  return graph;
}

class FirstError : public google::protobuf::io::ErrorCollector {
 public:
  void RecordError(int line, int column, std::string_view message) override {
    status_.Update(
        InvalidArgument("line ", line + 1, ", column ", column + 1, ": ", Printable(message)));
  }

  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

absl::StatusOr<std::optional<v1::Graph>> ParseText(std::string_view text) {
  FirstError errors;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&errors);
  v1::Graph graph;
  if (parser.ParseFromString(text, &graph)) return graph;
  return errors.status().ok() ? InvalidArgument("it is not a graph in text format")
                              : errors.status();
}

}  // namespace

absl::StatusOr<std::optional<v1::Graph>> ReadGraphFile(const std::string& path) {
  constexpr std::array kSuffixes = {".json", ".pbtxt", ".prototxt", ".textproto", ".txt", ".txtpb"};
  const std::string suffix =
      absl::AsciiStrToLower(std::filesystem::path(path).extension().string());
  if (std::ranges::find(kSuffixes, suffix) == kSuffixes.end()) return std::nullopt;
  if (client::IsPirProgram(path)) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  const auto [text, is_binary] = DecodeText(bytes);
  if (is_binary) return InvalidArgument(Quote(path), " is not UTF-8 text; save it as UTF-8");
  absl::StatusOr<std::optional<v1::Graph>> graph =
      suffix == ".json" ? ParseJson(text) : ParseText(text);
  if (!graph.ok()) return WithContext(graph.status(), Quote(path));
  return graph;
}

}  // namespace opserve::cli
