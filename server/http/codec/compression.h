#ifndef OPSERVE_SERVER_HTTP_CODEC_COMPRESSION_H_
#define OPSERVE_SERVER_HTTP_CODEC_COMPRESSION_H_

#include <string>
#include <string_view>

#include "core/base/status.h"
#include "core/tensor/memory.h"

namespace opserve::http {

// Bytes that count toward --max-memory.
struct Body {
  std::string bytes;
  Reservation reservation;
};

// Undoes the Content-Encoding. A result past `max_bytes`, or one that is far larger than data ever
// compresses to, is RESOURCE_EXHAUSTED.
absl::StatusOr<Body> Decompress(Body body, std::string_view encoding, size_t max_bytes,
                                HostAllocator& allocator);

// Returns "gzip", "deflate" or "" for the value of an Accept-Encoding header.
std::string_view ChooseEncoding(std::string_view accepted);

absl::StatusOr<std::string> Compress(std::string_view bytes, std::string_view encoding);

}  // namespace opserve::http

#endif  // OPSERVE_SERVER_HTTP_CODEC_COMPRESSION_H_
