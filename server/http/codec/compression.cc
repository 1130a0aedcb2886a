#include "server/http/codec/compression.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/numbers.h"

namespace opserve::http {
namespace {

// Added to the window's bits, these select zlib's wrappers.
constexpr int kGzipWrapper = 16;
constexpr int kEitherWrapper = 32;
// A tensor of zeros shrinks a thousandfold, so the ratio binds only above a size that does no harm.
constexpr size_t kMaxRatio = 200;
constexpr size_t kAlwaysAllowedBytes = size_t{64} << 20;

}  // namespace

absl::StatusOr<Body> Decompress(Body body, std::string_view encoding, size_t max_bytes,
                                HostAllocator& allocator) {
  if (encoding.empty() || absl::EqualsIgnoreCase(encoding, "identity")) return body;
  if (!absl::EqualsIgnoreCase(encoding, "gzip") && !absl::EqualsIgnoreCase(encoding, "deflate")) {
    return Unimplemented("Content-Encoding is ", Quote(encoding), ", and must be gzip or deflate");
  }
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(body.bytes.data()),
                  .avail_in = static_cast<uInt>(body.bytes.size())};
  if (inflateInit2(&stream, MAX_WBITS + kEitherWrapper) != Z_OK)
    return ResourceExhausted("no memory for zlib");
  const absl::Cleanup end = [&] { inflateEnd(&stream); };
  const size_t limit =
      std::min(max_bytes, std::max(kAlwaysAllowedBytes, kMaxRatio * body.bytes.size()));
  Body result;
  int status = Z_OK;
  while (status == Z_OK && stream.avail_out == 0 && stream.total_out <= limit) {
    const size_t size =
        std::min(limit + 1, 4 * std::max<size_t>(stream.total_out, body.bytes.size()) + 256);
    ABSL_ASSIGN_OR_RETURN(result.reservation, allocator.Reserve(size, "the decompressed request"));
    result.bytes.resize(size);
    stream.next_out = reinterpret_cast<Bytef*>(result.bytes.data()) + stream.total_out;
    stream.avail_out = size - stream.total_out;
    status = inflate(&stream, Z_NO_FLUSH);
  }
  if (stream.total_out > limit) {
    return ResourceExhausted(
        "the body decompresses to more than ", FormatBytes(limit),
        limit == max_bytes ? " (--max-message-size)" : "; send it uncompressed");
  }
  if (status != Z_STREAM_END || stream.avail_in > 0) {
    return InvalidArgument("the body is not ", Quote(encoding), " data, or is cut short");
  }
  result.bytes.resize(stream.total_out);
  return result;
}

std::string_view ChooseEncoding(std::string_view accepted) {
  std::string_view best;
  double best_weight = 0;
  for (const std::string_view item : absl::StrSplit(accepted, ',')) {
    const std::pair<std::string_view, std::string_view> parts =
        absl::StrSplit(item, absl::MaxSplits(';', 1));
    std::string_view quality = absl::StripAsciiWhitespace(parts.second);
    double weight = 1;
    if (absl::ConsumePrefix(&quality, "q=") && !absl::SimpleAtod(quality, &weight)) continue;
    for (const std::string_view known : {"gzip", "deflate", "identity"}) {
      if (weight > best_weight &&
          absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(parts.first), known)) {
        best = known;
        best_weight = weight;
      }
    }
  }
  return best == "identity" ? "" : best;
}

absl::StatusOr<std::string> Compress(std::string_view bytes, std::string_view encoding) {
  constexpr int kMemoryLevel = 8;
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(bytes.data()),
                  .avail_in = static_cast<uInt>(bytes.size())};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED,
                   MAX_WBITS + (encoding == "gzip" ? kGzipWrapper : 0), kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    return ResourceExhausted("no memory for zlib");
  }
  const absl::Cleanup end = [&] { deflateEnd(&stream); };
  std::string result(deflateBound(&stream, bytes.size()), '\0');
  stream.next_out = reinterpret_cast<Bytef*>(result.data());
  stream.avail_out = result.size();
  if (deflate(&stream, Z_FINISH) != Z_STREAM_END)
    return Internal("zlib could not compress the answer");
  result.resize(stream.total_out);
  return result;
}

}  // namespace opserve::http
