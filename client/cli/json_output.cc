#include "client/cli/json_output.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "client/cli/npy.h"
#include "core/base/numbers.h"

namespace opserve::cli {
namespace {

using Field = google::protobuf::FieldDescriptor;
using Json = nlohmann::ordered_json;
using google::protobuf::Message;

Json Convert(const Message& message);

// `index` is -1 for a field that is not repeated.
Json ValueOf(const Message& message, const Field* field, int index) {
  using Reflection = google::protobuf::Reflection;
  const auto get = [&](auto single, auto repeated) -> decltype(auto) {
    const Reflection& reflection = *message.GetReflection();
    return index < 0 ? (reflection.*single)(message, field)
                     : (reflection.*repeated)(message, field, index);
  };
  switch (field->cpp_type()) {
    case Field::CPPTYPE_BOOL:
      return get(&Reflection::GetBool, &Reflection::GetRepeatedBool);
    case Field::CPPTYPE_DOUBLE:
      return get(&Reflection::GetDouble, &Reflection::GetRepeatedDouble);
    case Field::CPPTYPE_INT64:
      return get(&Reflection::GetInt64, &Reflection::GetRepeatedInt64);
    case Field::CPPTYPE_UINT32:
      return get(&Reflection::GetUInt32, &Reflection::GetRepeatedUInt32);
    case Field::CPPTYPE_UINT64:
      return get(&Reflection::GetUInt64, &Reflection::GetRepeatedUInt64);
    case Field::CPPTYPE_STRING:
      return get(&Reflection::GetString, &Reflection::GetRepeatedString);
    case Field::CPPTYPE_MESSAGE:
      return Convert(index < 0
                         ? message.GetReflection()->GetMessage(message, field)
                         : message.GetReflection()->GetRepeatedMessage(message, field, index));
    default:  // No response has another type.
      return nullptr;
  }
}

Json Convert(const Message& message) {
  Json object = Json::object();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const Field* const field = message.GetDescriptor()->field(i);
    Json& value = object[std::string(field->name())];
    if (!field->is_repeated()) {
      const bool absent = field->has_presence() && field->message_type() == nullptr &&
                          !message.GetReflection()->HasField(message, field);
      if (!absent) value = ValueOf(message, field, -1);
      continue;
    }
    value = field->is_map() ? Json::object() : Json::array();
    for (int index = 0; index < message.GetReflection()->FieldSize(message, field); ++index) {
      Json item = ValueOf(message, field, index);
      if (field->is_map()) {
        value[item["key"].get<std::string>()] = item["value"];
      } else {
        value.push_back(std::move(item));
      }
    }
  }
  return object;
}

Json ValuesOf(const v1::Tensor& tensor) {
  const absl::StatusOr<TensorType> type = TypeOf(tensor);
  if (!type.ok()) return nullptr;
  const std::string data(tensor.data());
  Json values = Json::array();
  for (int64_t i = 0; i < std::ssize(data) / static_cast<int64_t>(SizeOf(type->dtype)); ++i) {
    if (!IsFloat(type->dtype)) {
      values.push_back(Json::parse(IntegerText(type->dtype, data.data(), i)));
    } else if (const double value = LoadFloat(type->dtype, data.data(), i); std::isfinite(value)) {
      values.push_back(value);
    } else {
      values.push_back(FormatNumber(value));  // JSON has no such numbers.
    }
  }
  return values;
}

void Flatten(Json& family) {
  family.update(Json(family["counts"]));
  family.erase("counts");
}

std::string Dump(const Json& json, bool one_line = false) {
  return json.dump(one_line ? -1 : 2) + "\n";
}

}  // namespace

std::string ToJson(const Message& message) { return Dump(Convert(message)); }

std::string ToJson(const v1::RunResponse& response, bool with_values) {
  Json json = {{"outputs", Json::array()}};
  for (const v1::Tensor& tensor : response.outputs()) {
    Json output = {{"name", tensor.name()}, {"dtype", tensor.dtype()}, {"shape", tensor.shape()}};
    if (with_values) output["values"] = ValuesOf(tensor);
    json["outputs"].push_back(std::move(output));
  }
  json.update(Convert(response.report()));
  return Dump(json);
}

std::string ToJson(const v1::ListModelsResponse& response) {
  Json json = Convert(response);
  json.erase("handle_expired");
  if (response.failures().empty()) json.erase("failures");
  return Dump(json);
}

std::string ToJson(const v1::GetCacheStatsResponse& stats, bool one_line) {
  Json rest = Convert(stats);
  Json json = rest["total"];
  Flatten(json);
  rest.erase("total");
  for (Json& family : rest["families"]) Flatten(family);
  json.update(rest);
  return Dump(json, one_line);
}

}  // namespace opserve::cli
