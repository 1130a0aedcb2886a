#include "core/formats/paddle/pir_json.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/base/limits.h"

namespace opserve::paddle {
namespace {

using Json = nlohmann::json;

const std::string& TagOf(const Json& json) { return json.at("#").get_ref<const std::string&>(); }

// get<int64_t> would silently convert a float, even one out of range. get_ref throws instead.
int64_t IntegerOf(const Json& json) {
  if (json.is_number_unsigned()) return static_cast<int64_t>(json.get<uint64_t>());
  return json.get_ref<const int64_t&>();
}

Ints IntegersOf(const Json& json) {
  Ints values;
  for (const Json& item : json.get_ref<const Json::array_t&>()) values.push_back(IntegerOf(item));
  return values;
}

std::optional<DType> ElementType(const std::string& tag) {
  // In the order of DType.
  constexpr std::array kTags = {"0.t_f32",  "0.t_f64",  "0.t_f16", "0.t_bf16", "0.t_i8",
                                "0.t_ui8",  "0.t_i16",  "0.t_i32", "0.t_i64",  "0.t_ui16",
                                "0.t_ui32", "0.t_ui64", "0.t_bool"};
  const auto* const found = std::ranges::find(kTags, tag);
  if (found == kTags.end()) return std::nullopt;
  return kAllDTypes[found - kTags.begin()];
}

PirResult ReadResult(const Json& json) {
  PirResult result{IntegerOf(json.at("%"))};
  const Json& type = json.at("TT");
  if (TagOf(type) == "0.t_vec") result.list_size = type.at("D").size();
  if (TagOf(type) != "0.t_dtensor") return result;
  if (const std::optional<DType> dtype = ElementType(TagOf(type.at("D").at(0)))) {
    result.type = TensorType{*dtype, IntegersOf(type.at("D").at(1))};
  }
  return result;
}

std::optional<Attribute> ReadScalar(const Json& tagged) {
  if (tagged.contains("VD")) {
    const auto text = tagged.at("VD").get<std::string>();
    return text == "NaN" ? std::nan("") : (text == "INF" ? HUGE_VAL : -HUGE_VAL);
  }
  // A pd_op scalar is a pair of its dtype and its value.
  const Json& value = TagOf(tagged) == "1.a_scalar" ? tagged.at("D").at(1) : tagged.at("D");
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_integer()) return value.get<int64_t>();
  if (value.is_number()) return value.get<double>();
  if (value.is_string()) return value.get<std::string>();
  return std::nullopt;
}

std::optional<Attribute> ReadList(const Json& items) {
  Ints ints;
  Floats floats;
  for (const Json& item : items) {
    std::optional<Attribute> value = ReadScalar(item);
    if (value && TypeOf(*value) == AttrType::kBool) value = int64_t{std::get<bool>(*value)};
    const std::optional<Attribute> number = value ? Coerce(*value, AttrType::kFloat) : std::nullopt;
    if (!number) return std::nullopt;
    floats.push_back(std::get<double>(*number));
    if (const auto* integer = std::get_if<int64_t>(&*value)) ints.push_back(*integer);
  }
  return ints.size() == floats.size() ? Attribute(ints) : Attribute(floats);
}

void ReadAttribute(const Json& json, PirNode& node) {
  const auto name = json.at("N").get<std::string>();
  const Json& tagged = json.at("AT");
  const std::string& tag = TagOf(tagged);
  std::optional<Attribute> value;
  if (tag == "1.a_place") return;
  if (tag == "1.a_dtype") {
    const auto text = tagged.at("D").get<std::string>();
    if (text.starts_with("Undefined")) return;
    if (const std::optional<DType> dtype = DTypeFromName(text)) value = PaddleNumber(*dtype);
  } else if (tag == "1.a_intarray") {
    value = IntegersOf(tagged.at("D"));
  } else {
    value = tag == "0.a_array" ? ReadList(tagged.at("D")) : ReadScalar(tagged);
  }
  value ? node.attrs.Set(name, *std::move(value)) : node.unreadable.push_back(name);
}

absl::StatusOr<PirBlock> ReadBlock(const Json& json, int depth);

absl::StatusOr<PirNode> ReadNode(const Json& json, int depth) {
  PirNode node{TagOf(json)};
  if (node.name == "p") {
    node.results = {ReadResult(json.at("O"))};
    node.attrs.Set("name", json.at("A").at(3).get<std::string>());
    // One that is not persistable has no value in the file: it is an RNN's state for dropout.
    if (json.contains("OA") && json.at("OA").at(0) == 0) node.name = kScratchParameter;
    return node;
  }
  for (const Json& operand : json.at("I")) node.operands.push_back(IntegerOf(operand.at("%")));
  for (const Json& result : json.at("O")) node.results.push_back(ReadResult(result));
  for (const Json& attribute : json.at("A")) ReadAttribute(attribute, node);
  if (!json.contains("regions")) return node;
  for (const Json& region : json.at("regions")) {
    for (const Json& block : region.at("blocks")) {
      ABSL_ASSIGN_OR_RETURN(node.blocks.emplace_back(), ReadBlock(block, depth + 1));
    }
  }
  return node;
}

absl::StatusOr<PirBlock> ReadBlock(const Json& json, int depth) {
  ABSL_RETURN_IF_ERROR(CheckNesting(depth));
  PirBlock block;
  for (const Json& argument : json.at("args"))
    block.arguments.push_back(IntegerOf(argument.at("#")));
  for (const Json& op : json.at("ops")) {
    ABSL_ASSIGN_OR_RETURN(block.nodes.emplace_back(), ReadNode(op, depth));
  }
  return block;
}

}  // namespace

absl::StatusOr<PirBlock> ParsePir(const ModelFile& file) {
  try {
    const Json json = Json::parse(file.bytes);
    return ReadBlock(json.at("program").at("regions").at(0).at("blocks").at(0), 0);
  } catch (const Json::exception& error) {
    return InvalidArgument(Quote(file.name),
                           " is not a Paddle program, or is truncated: ", Quote(error.what()));
  }
}

}  // namespace opserve::paddle
