#ifndef OPSERVE_SERVER_API_OPSERVE_UPLOAD_H_
#define OPSERVE_SERVER_API_OPSERVE_UPLOAD_H_

#include <deque>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/models/model_source.h"

namespace opserve {

// Reads a stream's next message, and returns false at its end.
using LoadReader = absl::FunctionRef<bool(v1::LoadRequest&)>;

absl::StatusOr<v1::LoadHeader> ReadHeader(LoadReader read);

// Receives the bytes that a LoadHeader announces, straight into their final buffers. It is local to
// one call.
class Upload {
 public:
  // Checks the header, which must outlive the upload, and allocates all that it announces.
  static absl::StatusOr<Upload> Begin(const v1::LoadHeader& header, HostAllocator& allocator);

  // Reads the rest of the stream. The result is valid while the upload lives.
  absl::StatusOr<const ModelSource*> Receive(LoadReader read);

  // Frees the bytes that no model shares. The source is invalid afterwards.
  void Release();

 private:
  explicit Upload(const v1::Graph& graph) : source_{graph} {}

  absl::StatusOr<Buffer> Expect(uint64_t bytes, const std::string& what, HostAllocator& allocator);

  void Append(const absl::Cord& chunk);

  ModelSource source_;
  std::vector<Buffer> buffers_;
  std::deque<std::span<char>> unfilled_;
  uint64_t expected_bytes_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_API_OPSERVE_UPLOAD_H_
