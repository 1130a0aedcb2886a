#ifndef OPSERVE_CORE_FORMATS_ONNX_WIRE_H_
#define OPSERVE_CORE_FORMATS_ONNX_WIRE_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/status.h"

namespace opserve::onnx_import {

// One field of a serialised protobuf message. It points into the message's bytes.
struct WireField {
  enum Kind : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

  uint64_t number = 0;
  Kind kind = kVarint;
  std::string_view payload;  // Without the tag and the length.
  std::string_view whole;
};

// These parse the front of `bytes` and advance past it. Unlike protobuf's parser they copy nothing,
// and accept more than 2 GiB.
absl::StatusOr<uint64_t> TakeVarint(std::string_view& bytes);
absl::StatusOr<WireField> TakeField(std::string_view& bytes);

// Returns a serialised ModelProto without the elements of its large tensors, so that parsing it
// does not copy the weights. The `segment` of each such tensor is set to the byte range of the
// original TensorProto in `model`.
absl::StatusOr<std::string> WithoutLargeTensors(std::string_view model);

}  // namespace opserve::onnx_import

#endif  // OPSERVE_CORE_FORMATS_ONNX_WIRE_H_
