#ifndef OPSERVE_SERVER_UPLOAD_H_
#define OPSERVE_SERVER_UPLOAD_H_

#include <deque>
#include <span>
#include <vector>

#include "server/model_source.h"

namespace opserve {

// Gathers the bytes that a LoadHeader announces, straight into their final buffers.
class Upload {
 public:
  // Checks the header, which must outlive the upload, and allocates all that it announces.
  static absl::StatusOr<Upload> Begin(const v1::LoadHeader& header, HostAllocator& allocator);

  absl::Status Append(const absl::Cord& chunk);

  // Valid while the upload lives.
  absl::StatusOr<const ModelSource*> Finish() const;

 private:
  explicit Upload(const v1::Graph& graph) : source_{graph} {}

  absl::StatusOr<Buffer> Expect(uint64_t bytes, const std::string& what, HostAllocator& allocator);

  ModelSource source_;
  std::vector<Buffer> buffers_;
  std::deque<std::span<char>> unfilled_;
  uint64_t expected_bytes_ = 0;
  uint64_t received_bytes_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_UPLOAD_H_
