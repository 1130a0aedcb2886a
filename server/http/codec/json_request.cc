#include "server/http/codec/json_request.h"

#include <algorithm>
#include <boost/json.hpp>
#include <cstring>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/base/limits.h"
#include "core/tensor/tensor.h"
#include "inference/grpc_service.pb.h"
#include "server/models/config/datatypes.h"

namespace opserve::http {
namespace {

namespace json = boost::json;
using google::protobuf::Message;
using inference::ModelInferRequest;
using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;

constexpr size_t kMaxDepth = 32;
constexpr size_t kMaxTensors = 1 << 16;
constexpr size_t kCheapBytes = 64 << 10;

// A value takes 24 bytes, first on the parser's stack and then in its array.
size_t BytesToParse(std::string_view text) {
  constexpr size_t kBytesPerValue = 64;
  size_t values = 0;
  for (const char c : text) values += static_cast<size_t>(c == ',' || c == '[' || c == ':');
  return text.size() + values * kBytesPerValue;
}

std::string Shown(const json::value& value) {
  constexpr size_t kMaxShown = 40;
  if (value.is_structured()) return value.is_array() ? "a list" : "an object";
  return value.is_string() ? Quote(std::string_view(value.get_string()).substr(0, kMaxShown))
                           : json::serialize(value);
}

// A field that is null counts as absent.
const json::value* Find(const json::object& object, std::string_view key) {
  const json::value* const value = object.if_contains(key);
  return value == nullptr || value->is_null() ? nullptr : value;
}

absl::Status Wrong(std::string_view key, const json::value* value, std::string_view wanted) {
  return InvalidArgument(Quote(key), " is ", value == nullptr ? "missing" : Shown(*value),
                         ", and must be ", wanted);
}

absl::StatusOr<std::string> StringAt(const json::object& object, std::string_view key) {
  const json::value* const value = Find(object, key);
  if (value == nullptr || !value->is_string()) return Wrong(key, value, "a string");
  return std::string(value->get_string());
}

absl::StatusOr<uint64_t> CountAt(const json::object& object, std::string_view key) {
  const json::value* const value = Find(object, key);
  if (value == nullptr || !value->is_int64() || value->get_int64() < 0)
    return Wrong(key, value, "a whole number from 0 up");
  return value->get_int64();
}

absl::StatusOr<std::vector<const json::object*>> ObjectsAt(const json::object& object,
                                                           std::string_view key) {
  const json::value* const value = Find(object, key);
  if (value == nullptr || !value->is_array()) return Wrong(key, value, "a list of objects");
  if (value->get_array().size() > kMaxTensors)
    return InvalidArgument(Quote(key), " has more than ", kMaxTensors, " items");
  std::vector<const json::object*> objects;
  for (const json::value& item : value->get_array()) {
    if (objects.emplace_back(item.if_object()) == nullptr)
      return Wrong(key, &item, "a list of objects");
  }
  return objects;
}

absl::Status ReadParameters(const json::object& owner, Parameters& parameters) {
  constexpr size_t kMaxParameters = 256;
  const json::value* const all = Find(owner, "parameters");
  if (all == nullptr) return absl::OkStatus();
  if (!all->is_object() || all->get_object().size() > kMaxParameters)
    return Wrong("parameters", all, "a small object");
  for (const auto& [key, value] : all->get_object()) {
    if (value.is_null()) continue;
    if (value.is_structured()) return Wrong(key, &value, "a string, a number or a bool");
    inference::InferParameter& parameter = parameters[std::string(key)];
    if (value.is_string()) parameter.set_string_param(std::string(value.get_string()));
    if (value.is_bool()) parameter.set_bool_param(value.get_bool());
    if (value.is_int64()) parameter.set_int64_param(value.get_int64());
    if (value.is_uint64()) parameter.set_uint64_param(value.get_uint64());
    if (value.is_double()) parameter.set_double_param(value.get_double());
  }
  return absl::OkStatus();
}

// Removes a parameter that only this transport reads.
absl::StatusOr<bool> TakeFlag(Parameters& parameters, const std::string& key, bool absent) {
  const auto found = parameters.find(key);
  if (found == parameters.end()) return absent;
  if (!found->second.has_bool_param()) return InvalidArgument("parameter ", key, " is not a bool");
  const bool flag = found->second.bool_param();
  parameters.erase(found);
  return flag;
}

// Returns false if the dtype cannot hold the value.
bool Store(const json::value& value, DType dtype, void* element) {
  if (dtype == DType::kBool) {
    if (value.is_bool()) *static_cast<bool*>(element) = value.get_bool();
    return value.is_bool();
  }
  if (!value.is_number()) return false;
  if (IsFloat(dtype)) {
    StoreFloat(dtype, element, 0, value.to_number<double>());
    return true;
  }
  if (value.is_double()) return false;
  const auto bits = value.is_int64() ? value.get_int64() : static_cast<int64_t>(value.get_uint64());
  StoreInt(dtype, element, 0, bits);
  if (dtype == DType::kUInt64) return value.is_uint64() || bits >= 0;
  return value.is_int64() && LoadInt(dtype, element, 0) == bits;
}

// Lists may be nested as the shape is, or flat.
absl::Status AppendElements(const json::value& value, DType dtype, std::string& raw) {
  if (const json::array* const list = value.if_array()) {
    for (const json::value& item : *list) ABSL_RETURN_IF_ERROR(AppendElements(item, dtype, raw));
    return absl::OkStatus();
  }
  uint64_t element = 0;
  if (!Store(value, dtype, &element)) {
    return InvalidArgument("element ", raw.size() / SizeOf(dtype), " is ", Shown(value),
                           ", which is no ", Datatype(dtype));
  }
  raw.append(reinterpret_cast<const char*>(&element), SizeOf(dtype));
  return absl::OkStatus();
}

// `binary` is what is left of the bytes after the JSON.
absl::Status ReadInput(const json::object& given, std::string_view& binary,
                       ModelInferRequest::InferInputTensor& input, ModelInferRequest& request) {
  ABSL_ASSIGN_OR_RETURN(*input.mutable_datatype(), StringAt(given, "datatype"));
  ABSL_ASSIGN_OR_RETURN(const DType dtype, ParseDatatype(input.datatype()));
  const json::value* const shape = Find(given, "shape");
  if (shape == nullptr || !shape->is_array()) return Wrong("shape", shape, "a list of sizes");
  ABSL_RETURN_IF_ERROR(CheckRank(shape->get_array().size()));
  for (const json::value& size : shape->get_array()) {
    if (!size.is_int64()) return Wrong("shape", &size, "a list of sizes");
    input.add_shape(size.get_int64());
  }
  const TensorType type{dtype, Shape(input.shape().begin(), input.shape().end())};
  ABSL_RETURN_IF_ERROR(Validate(type));
  Parameters& parameters = *input.mutable_parameters();
  ABSL_RETURN_IF_ERROR(ReadParameters(given, parameters));
  const json::value* const data = Find(given, "data");
  const bool is_binary = parameters.erase("binary_data_size") > 0;
  const bool is_shared = parameters.contains("shared_memory_region");
  if (std::ranges::count(std::array{data != nullptr, is_binary, is_shared}, true) != 1) {
    return InvalidArgument(
        "it needs just one of 'data', binary_data_size and shared_memory_region");
  }
  if (is_shared) return absl::OkStatus();
  std::string& raw = *request.add_raw_input_contents();
  if (is_binary) {
    ABSL_ASSIGN_OR_RETURN(const uint64_t size,
                          CountAt(given.at("parameters").as_object(), "binary_data_size"));
    if (size > binary.size()) {
      return InvalidArgument("binary_data_size is ", size, ", but only ", binary.size(),
                             " bytes are left after the JSON; see ", kHeaderLength);
    }
    raw = binary.substr(0, size);
    binary.remove_prefix(size);
    return absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(AppendElements(*data, dtype, raw));
  if (raw.size() == type.bytes()) return absl::OkStatus();
  return InvalidArgument("shape ", ToString(type.shape), " has ", type.elements(),
                         " elements, but 'data' has ", raw.size() / SizeOf(dtype));
}

absl::Status ReadInference(const json::object& given, std::string_view binary,
                           ModelInferRequest& request, BinaryOutputs& outputs) {
  if (Find(given, "id") != nullptr) {
    ABSL_ASSIGN_OR_RETURN(*request.mutable_id(), StringAt(given, "id"));
  }
  ABSL_RETURN_IF_ERROR(ReadParameters(given, *request.mutable_parameters()));
  ABSL_ASSIGN_OR_RETURN(outputs.by_default,
                        TakeFlag(*request.mutable_parameters(), "binary_data_output", false));
  ABSL_ASSIGN_OR_RETURN(const auto inputs, ObjectsAt(given, "inputs"));
  for (const json::object* const item : inputs) {
    ModelInferRequest::InferInputTensor& input = *request.add_inputs();
    ABSL_ASSIGN_OR_RETURN(*input.mutable_name(), StringAt(*item, "name"));
    if (const absl::Status status = ReadInput(*item, binary, input, request); !status.ok()) {
      return WithContext(status, "input " + Quote(input.name()));
    }
  }
  if (!binary.empty())
    return InvalidArgument(binary.size(), " bytes after the JSON belong to no input");
  if (Find(given, "outputs") == nullptr) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const auto wanted, ObjectsAt(given, "outputs"));
  for (const json::object* const item : wanted) {
    ModelInferRequest::InferRequestedOutputTensor& output = *request.add_outputs();
    ABSL_ASSIGN_OR_RETURN(*output.mutable_name(), StringAt(*item, "name"));
    ABSL_RETURN_IF_ERROR(ReadParameters(*item, *output.mutable_parameters()));
    ABSL_ASSIGN_OR_RETURN(
        outputs.by_name[output.name()],
        TakeFlag(*output.mutable_parameters(), "binary_data", outputs.by_default));
  }
  return absl::OkStatus();
}

// The bodies of the other calls, of which the unload's has nothing that opserve needs.
absl::Status ReadSettings(const json::object& given, Message& message) {
  using google::protobuf::DynamicCastMessage;
  if (auto* const index = DynamicCastMessage<inference::RepositoryIndexRequest>(&message)) {
    const json::value* const ready = Find(given, "ready");
    if (ready != nullptr && !ready->is_bool()) return Wrong("ready", ready, "a bool");
    index->set_ready(ready != nullptr && ready->get_bool());
  } else if (auto* const load =
                 DynamicCastMessage<inference::RepositoryModelLoadRequest>(&message)) {
    Parameters parameters;
    ABSL_RETURN_IF_ERROR(ReadParameters(given, parameters));
    for (const auto& [key, value] : parameters) {
      if (!value.has_string_param())
        return InvalidArgument("parameter ", Quote(key), " is not a string");
      (*load->mutable_parameters())[key].set_string_param(value.string_param());
    }
  } else if (auto* const region =
                 DynamicCastMessage<inference::SystemSharedMemoryRegisterRequest>(&message)) {
    ABSL_ASSIGN_OR_RETURN(*region->mutable_key(), StringAt(given, "key"));
    ABSL_ASSIGN_OR_RETURN(const uint64_t bytes, CountAt(given, "byte_size"));
    region->set_byte_size(bytes);
    if (Find(given, "offset") == nullptr) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const uint64_t offset, CountAt(given, "offset"));
    region->set_offset(offset);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ParsedRequest> ParseRequest(const Route& route, std::string_view body,
                                           std::string_view header_length, HostAllocator& allocator,
                                           Message& message) {
  for (const auto& [name, value] : route.fields) {
    message.GetReflection()->SetString(&message, message.GetDescriptor()->FindFieldByName(name),
                                       value);
  }
  auto* const inference = google::protobuf::DynamicCastMessage<ModelInferRequest>(&message);
  size_t length = body.size();
  if (inference != nullptr && !header_length.empty()) {
    if (!absl::SimpleAtoi(header_length, &length) || length > body.size()) {
      return InvalidArgument(kHeaderLength, " is ", Quote(header_length), ", and the body has ",
                             body.size(), " bytes");
    }
    if (length == 0)
      return Unimplemented("a raw binary request is not supported: ", kHeaderLength, " is 0");
  }
  // Some editors start a file with a byte order mark.
  const std::string_view text = absl::StripPrefix(body.substr(0, length), "\xEF\xBB\xBF");
  ParsedRequest parsed;
  if (const size_t bytes = BytesToParse(text) + body.size() - length; bytes >= kCheapBytes) {
    ABSL_ASSIGN_OR_RETURN(parsed.reservation, allocator.Reserve(bytes, "parsing the request"));
  }
  json::monotonic_resource memory;
  json::parse_options options;
  options.max_depth = kMaxDepth;
  options.numbers = json::number_precision::precise;
  options.allow_infinity_and_nan = true;
  json::parser parser({}, options);
  parser.reset(&memory);
  boost::system::error_code error;
  const size_t read = parser.write(text.empty() && inference == nullptr ? "{}" : text, error);
  if (error == json::error::too_deep)
    return InvalidArgument("the JSON is nested more than ", kMaxDepth, " deep");
  if (error) return InvalidArgument("the body is not JSON: ", error.message(), " at byte ", read);
  const json::value given = parser.release();
  if (!given.is_object())
    return InvalidArgument("the body is ", Shown(given), ", and must be a JSON object");
  ABSL_RETURN_IF_ERROR(inference == nullptr ? ReadSettings(given.get_object(), message)
                                            : ReadInference(given.get_object(), body.substr(length),
                                                            *inference, parsed.binary_outputs));
  return parsed;
}

}  // namespace opserve::http
