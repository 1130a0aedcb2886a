#include "server/http/codec/json_response.h"

#include <array>
#include <boost/json.hpp>
#include <charconv>
#include <cmath>
#include <cstring>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "core/base/text.h"
#include "core/tensor/dtype.h"
#include "inference/grpc_service.pb.h"
#include "server/models/config/datatypes.h"

namespace opserve::http {
namespace {

namespace json = boost::json;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using inference::ModelInferResponse;

constexpr size_t kMaxNumberBytes = 32;

std::string Quoted(std::string_view text) {
  return json::serialize(
      json::string_view(IsUtf8(text) ? std::string(text) : absl::CHexEscape(text)));
}

json::value Convert(const Message& message);

// `index` is -1 unless the field is repeated. Protobuf's own JSON would quote 64-bit integers.
json::value Convert(const Message& message, const FieldDescriptor* field, int index) {
  using Reflection = google::protobuf::Reflection;
  const Reflection& reflection = *message.GetReflection();
  const auto get = [&](auto single, auto repeated) {
    return index < 0 ? (reflection.*single)(message, field)
                     : (reflection.*repeated)(message, field, index);
  };
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return get(&Reflection::GetInt32, &Reflection::GetRepeatedInt32);
    case FieldDescriptor::CPPTYPE_INT64:
      return get(&Reflection::GetInt64, &Reflection::GetRepeatedInt64);
    case FieldDescriptor::CPPTYPE_UINT32:
      return get(&Reflection::GetUInt32, &Reflection::GetRepeatedUInt32);
    case FieldDescriptor::CPPTYPE_UINT64:
      return get(&Reflection::GetUInt64, &Reflection::GetRepeatedUInt64);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return get(&Reflection::GetDouble, &Reflection::GetRepeatedDouble);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return get(&Reflection::GetFloat, &Reflection::GetRepeatedFloat);
    case FieldDescriptor::CPPTYPE_BOOL:
      return get(&Reflection::GetBool, &Reflection::GetRepeatedBool);
    case FieldDescriptor::CPPTYPE_ENUM:
      return json::string(get(&Reflection::GetEnum, &Reflection::GetRepeatedEnum)->name());
    case FieldDescriptor::CPPTYPE_STRING:
      return json::string(get(&Reflection::GetString, &Reflection::GetRepeatedString));
    default:
      return Convert(index < 0 ? reflection.GetMessage(message, field)
                               : reflection.GetRepeatedMessage(message, field, index));
  }
}

json::value Convert(const Message& message, const FieldDescriptor* field) {
  if (!field->is_repeated()) return Convert(message, field, -1);
  json::array items;
  for (int i = 0; i < message.GetReflection()->FieldSize(message, field); ++i)
    items.push_back(Convert(message, field, i));
  if (!field->is_map()) return items;
  json::object entries;
  for (json::value& item : items) {
    const json::value& key = item.at("key");
    entries[key.is_string() ? std::string(key.get_string()) : json::serialize(key)] =
        std::move(item.as_object()["value"]);
  }
  return entries;
}

json::value Convert(const Message& message) {
  json::object object;
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* const field = message.GetDescriptor()->field(i);
    if (field->has_presence() && !message.GetReflection()->HasField(message, field)) continue;
    object[field->name()] = Convert(message, field);
  }
  return object;
}

json::value FirstFieldOf(const Message& message) {
  const FieldDescriptor* const field = message.GetDescriptor()->field(0);
  json::value value = Convert(message, field);
  if (field->is_map()) {
    json::array values;
    for (auto& entry : value.as_object()) values.push_back(std::move(entry.value()));
    return values;
  }
  if (!field->is_repeated()) return value;
  // In the repository's index, Triton leaves out a version or a reason that is empty.
  for (json::value& item : value.as_array()) {
    for (const char* const key : {"version", "reason"}) {
      if (item.at(key).as_string().empty()) item.as_object().erase(key);
    }
  }
  return value;
}

// The shortest text that reads back as the same number, and as a float.
template <typename Float>
void AppendFloat(Float value, std::string& text) {
  if (!std::isfinite(value)) {
    text += std::isnan(value) ? "NaN" : (value < 0 ? "-Infinity" : "Infinity");
    return;
  }
  std::array<char, kMaxNumberBytes> digits{};
  const std::string_view number(digits.data(),
                                std::to_chars(digits.begin(), digits.end(), value).ptr);
  text += number;
  if (number.find_first_of(".e") == number.npos) text += ".0";
}

void AppendData(std::string_view datatype, std::string_view raw, std::string& text) {
  const absl::StatusOr<DType> dtype = ParseDatatype(datatype);
  text += ",\"data\":[";
  while (!raw.empty()) {
    // Only a classification has no dtype. Each of its strings follows its length.
    const size_t size = dtype.ok() ? SizeOf(*dtype) : sizeof(uint32_t);
    uint64_t element = 0;
    std::memcpy(&element, raw.data(), size);
    raw.remove_prefix(size);
    if (!dtype.ok()) {
      text += Quoted(raw.substr(0, element));
      raw.remove_prefix(element);
    } else if (*dtype == DType::kBool) {
      text += element != 0 ? "true" : "false";
    } else if (*dtype == DType::kFloat64) {
      AppendFloat(LoadFloat(*dtype, &element, 0), text);
    } else if (IsFloat(*dtype)) {
      AppendFloat(static_cast<float>(LoadFloat(*dtype, &element, 0)), text);
    } else {
      text += IntegerText(*dtype, &element, 0);
    }
    if (!raw.empty()) text += ',';
  }
  text += ']';
}

EncodedResponse EncodeInference(const ModelInferResponse& response, const BinaryOutputs& binary) {
  std::string text =
      absl::StrCat("{", response.id().empty() ? "" : "\"id\":" + Quoted(response.id()) + ",",
                   "\"model_name\":", Quoted(response.model_name()),
                   ",\"model_version\":", Quoted(response.model_version()), ",\"outputs\":[");
  std::vector<std::string_view> tensors;
  size_t tensor_bytes = 0;
  for (int i = 0; i < response.outputs_size(); ++i) {
    const ModelInferResponse::InferOutputTensor& output = response.outputs(i);
    const std::string& raw = response.raw_output_contents(i);
    absl::StrAppend(&text, i == 0 ? "" : ",", "{\"name\":", Quoted(output.name()),
                    ",\"datatype\":\"", output.datatype(), "\",\"shape\":[",
                    absl::StrJoin(output.shape(), ","), "]");
    if (!output.parameters().empty()) {
      // It is in shared memory. Triton's C++ client takes any parameters to announce binary data.
    } else if (binary.Has(output.name())) {
      absl::StrAppend(&text, ",\"parameters\":{\"binary_data_size\":", raw.size(), "}");
      tensor_bytes += tensors.emplace_back(raw).size();
    } else {
      AppendData(output.datatype(), raw, text);
    }
    text += '}';
  }
  text += "]}";
  const size_t header_length = tensors.empty() ? 0 : text.size();
  text.reserve(text.size() + tensor_bytes);
  for (const std::string_view tensor : tensors) text += tensor;
  return {std::move(text), header_length};
}

}  // namespace

size_t MaxEncodedBytes(const Message& message, const BinaryOutputs& binary) {
  // A float32 takes up to 16 characters, and a bool 6.
  constexpr size_t kMaxGrowth = 8;
  const auto* const response = google::protobuf::DynamicCastMessage<ModelInferResponse>(&message);
  if (response == nullptr) return kMaxGrowth * message.ByteSizeLong();
  size_t bytes = 0;
  for (int i = 0; i < response->outputs_size(); ++i) {
    bytes += response->raw_output_contents(i).size() *
             (binary.Has(response->outputs(i).name()) ? 1 : kMaxGrowth);
  }
  return bytes;
}

EncodedResponse EncodeResponse(Route::Answer answer, const Message& message,
                               const BinaryOutputs& binary) {
  switch (answer) {
    case Route::Answer::kInference:
      return EncodeInference(google::protobuf::DownCastMessage<ModelInferResponse>(message),
                             binary);
    case Route::Answer::kNothing:
      return {};
    case Route::Answer::kFirstField:
      return {json::serialize(FirstFieldOf(message))};
    default:
      return {.bytes = json::serialize(Convert(message)),
              .negative = answer == Route::Answer::kFlag && !FirstFieldOf(message).as_bool()};
  }
}

std::string EncodeError(std::string_view message) {
  return absl::StrCat("{\"error\":", Quoted(message), "}");
}

}  // namespace opserve::http
