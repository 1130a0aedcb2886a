#ifndef OPSERVE_SERVER_MEMORY_PARSE_COST_H_
#define OPSERVE_SERVER_MEMORY_PARSE_COST_H_

#include <cstdint>
#include <string_view>

#include "core/base/status.h"
#include "core/formats/model_file.h"
#include "core/tensor/memory.h"

namespace google::protobuf {
class Descriptor;
namespace io {
class CodedInputStream;
}  // namespace io
}  // namespace google::protobuf

// Parsing can expand a message a hundredfold, so its memory use is estimated first. A message
// shorter than this is cheap to parse whatever it holds.

namespace opserve {

// Anything shorter is cheap to parse, whatever it holds.
inline constexpr size_t kMinEstimatedBytes = 64 << 10;

// Estimates the memory that parsing needs beyond a copy of the bytes. The only error is a graph
// with more ops than --max-ops. Malformed input is left for the parser to report.
absl::StatusOr<uint64_t> ProtobufCost(const google::protobuf::Descriptor& type,
                                      google::protobuf::io::CodedInputStream& wire);

// Reserves the memory for parsing a model's first file.
absl::StatusOr<Reservation> ReserveForParsing(const ModelFile& program, HostAllocator& allocator);

}  // namespace opserve

#endif  // OPSERVE_SERVER_MEMORY_PARSE_COST_H_
