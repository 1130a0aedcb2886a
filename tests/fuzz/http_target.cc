// The HTTP transport's routes and bodies. An input is a path, the value of
// Inference-Header-Content-Length and that of Content-Encoding, each on a line, and then the body.

#include <boost/json.hpp>

#include "absl/strings/str_split.h"
#include "inference/grpc_service.pb.h"
#include "server/http/codec/compression.h"
#include "server/http/codec/json_response.h"
#include "tests/fuzz/invariants.h"
#include "tests/fuzz/targets.h"
#include "tests/fuzz/text_mutator.h"

namespace opserve::fuzz {
namespace {

using google::protobuf::Message;

constexpr size_t kMaxBytes = 1 << 20;

absl::StatusOr<http::ParsedRequest> Parse(const http::Route& route, std::string_view body,
                                          std::string_view length, Message& message) {
  HostAllocator allocator(16 * kMaxBytes);
  absl::StatusOr<http::ParsedRequest> parsed =
      http::ParseRequest(route, body, length, allocator, message);
  if (parsed.ok()) parsed->reservation.reset();
  return parsed;
}

// Sends the inputs back as outputs, and reads that answer as a request again.
void CheckEcho(const http::Route& route, const inference::ModelInferRequest& request, bool binary) {
  if (request.inputs_size() != request.raw_input_contents_size()) return;
  inference::ModelInferResponse response;
  response.set_id(request.id());
  for (int i = 0; i < request.inputs_size(); ++i) {
    const auto& input = request.inputs(i);
    auto& output = *response.add_outputs();
    output.set_name(input.name());
    output.set_datatype(input.datatype());
    *output.mutable_shape() = input.shape();
    response.add_raw_output_contents(request.raw_input_contents(i));
  }
  http::EncodedResponse encoded = http::EncodeResponse(route.answer, response, {binary});
  constexpr std::string_view kOutputs = R"(,"outputs":[)";
  encoded.bytes.replace(encoded.bytes.find(kOutputs), kOutputs.size(), R"(, "inputs":[)");
  inference::ModelInferRequest again;
  const auto parsed =
      Parse(route, encoded.bytes,
            encoded.header_length > 0 ? absl::StrCat(encoded.header_length) : "", again);
  Require(parsed.ok() && again.id() == request.id() &&
              std::ranges::equal(again.raw_input_contents(), request.raw_input_contents()),
          "tensors are written as they were read", parsed.status().message());
}

void Run(std::string_view input) {
  std::vector<std::string_view> parts = absl::StrSplit(input, absl::MaxSplits('\n', 3));
  parts.resize(4);
  http::ChooseEncoding(parts[2]);
  const absl::StatusOr<http::Route> route = http::FindRoute("POST", parts[0]);
  if (!Accepted(route.status())) return;
  HostAllocator allocator(16 * kMaxBytes);
  const absl::StatusOr<http::Body> body =
      http::Decompress({std::string(parts[3])}, parts[2], kMaxBytes, allocator);
  const google::protobuf::Descriptor* const type =
      inference::ServerLiveRequest::descriptor()->file()->pool()->FindMessageTypeByName(
          absl::StrCat("inference.", route->method, "Request"));
  if (!Accepted(body.status()) || type == nullptr) return;
  const std::unique_ptr<Message> message(
      google::protobuf::MessageFactory::generated_factory()->GetPrototype(type)->New());
  const absl::Status status = Parse(*route, body->bytes, parts[1], *message).status();
  if (!Accepted(status)) {
    Require(boost::json::parse(http::EncodeError(status.message())).is_object(),
            "an error is JSON");
  } else if (const auto* request =
                 google::protobuf::DynamicCastMessage<inference::ModelInferRequest>(
                     message.get())) {
    // Only the service checks the size of binary data against the shape.
    CheckEcho(*route, *request, /*binary=*/!parts[1].empty());
  }
}

}  // namespace

const Target kHttpTarget = {"http", Run, MutateText};

}  // namespace opserve::fuzz
