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

// Two bytes on the wire can become an object of hundreds, so what is large is weighed first.

namespace opserve {

// Anything shorter is cheap to parse, whatever it holds.
inline constexpr size_t kMinEstimatedBytes = 64 << 10;

// About the memory that parsing takes beyond a copy of the bytes. Only a graph past --max-ops is
// an error: what is malformed is left to the parser.
absl::StatusOr<uint64_t> ProtobufCost(const google::protobuf::Descriptor& type,
                                      google::protobuf::io::CodedInputStream& wire);

// Reserves what parsing a model's first file takes.
absl::StatusOr<Reservation> ReserveForParsing(const ModelFile& program, HostAllocator& allocator);

}  // namespace opserve

#endif  // OPSERVE_SERVER_MEMORY_PARSE_COST_H_
