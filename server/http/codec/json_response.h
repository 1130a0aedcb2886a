#ifndef OPSERVE_SERVER_HTTP_CODEC_JSON_RESPONSE_H_
#define OPSERVE_SERVER_HTTP_CODEC_JSON_RESPONSE_H_

#include <string>
#include <string_view>

#include "server/http/codec/json_request.h"

namespace opserve::http {

struct EncodedResponse {
  std::string bytes;
  size_t header_length = 0;  // That of the JSON, if tensors' bytes follow it.
  bool negative = false;     // For Route::Answer::kFlag.
};

// The most that EncodeResponse may take.
size_t MaxEncodedBytes(const google::protobuf::Message& message, const BinaryOutputs& binary);

EncodedResponse EncodeResponse(Route::Answer answer, const google::protobuf::Message& message,
                               const BinaryOutputs& binary);

std::string EncodeError(std::string_view message);

}  // namespace opserve::http

#endif  // OPSERVE_SERVER_HTTP_CODEC_JSON_RESPONSE_H_
