#ifndef OPSERVE_SERVER_API_OPSERVE_CODEC_H_
#define OPSERVE_SERVER_API_OPSERVE_CODEC_H_

#include <string>

#include "core/runtime/request.h"
#include "opserve/v1/opserve.pb.h"

namespace opserve {

// Returns `defaults`, overridden by the fields that are set in `given`.
absl::StatusOr<RunOptions> Overlay(RunOptions defaults, const v1::RunOptions& given);

using TensorProtos = google::protobuf::RepeatedPtrField<v1::Tensor>;

// Checks a tensor's dtype and shape. `role`, such as "feed", is for messages.
absl::StatusOr<TensorType> DecodeType(const v1::Tensor& proto, std::string_view role);

// Checks all of them, then makes one aligned copy of each.
absl::StatusOr<NamedTensors> DecodeTensors(const TensorProtos& protos, std::string_view role,
                                           HostAllocator& allocator);

// Shares the tensor's bytes with the message.
void EncodeTensor(const std::string& name, const Tensor& tensor, v1::Tensor& proto);

}  // namespace opserve

#endif  // OPSERVE_SERVER_API_OPSERVE_CODEC_H_
