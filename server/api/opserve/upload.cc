#include "server/api/opserve/upload.h"

#include <algorithm>
#include <utility>

#include "server/api/opserve/codec.h"

namespace opserve {

absl::StatusOr<v1::LoadHeader> ReadHeader(LoadReader read) {
  v1::LoadRequest first;
  if (!read(first) || !first.has_header()) return InvalidArgument("a load starts with a header");
  return std::move(*first.mutable_header());
}

absl::StatusOr<Upload> Upload::Begin(const v1::LoadHeader& header, HostAllocator& allocator) {
  const v1::Graph& graph = header.graph();
  if (!header.files().empty() &&
      graph.ops_size() + graph.constants_size() + header.streamed_constants_size() > 0) {
    return InvalidArgument("a load takes either files, or ops and constants");
  }
  Upload upload(graph);
  ABSL_ASSIGN_OR_RETURN(upload.source_.constants,
                        DecodeTensors(graph.constants(), "constant", allocator));
  for (const v1::Tensor& constant : header.streamed_constants()) {
    const std::string what = "constant " + Quote(constant.name());
    if (!constant.data().empty()) return InvalidArgument(what, " is streamed, but has data");
    ABSL_ASSIGN_OR_RETURN(const TensorType type, DecodeType(constant, "constant"));
    ABSL_ASSIGN_OR_RETURN(const Buffer buffer, upload.Expect(type.bytes(), what, allocator));
    upload.source_.constants.emplace_back(constant.name(), Tensor(type, buffer));
  }
  for (const v1::FileInfo& file : header.files()) {
    ABSL_ASSIGN_OR_RETURN(const Buffer buffer,
                          upload.Expect(file.size(), "file " + Quote(file.name()), allocator));
    upload.source_.files.push_back(
        {file.name(), {reinterpret_cast<const char*>(buffer.get()), file.size()}});
  }
  return upload;
}

absl::StatusOr<Buffer> Upload::Expect(uint64_t bytes, const std::string& what,
                                      HostAllocator& allocator) {
  ABSL_ASSIGN_OR_RETURN(Buffer buffer, allocator.Allocate(bytes, what));
  unfilled_.emplace_back(reinterpret_cast<char*>(buffer.get()), bytes);
  expected_bytes_ += bytes;
  return buffers_.emplace_back(std::move(buffer));
}

void Upload::Append(const absl::Cord& chunk) {
  for (std::string_view piece : chunk.Chunks()) {
    while (!piece.empty()) {
      std::span<char>& target = unfilled_.front();
      const size_t count = piece.copy(target.data(), target.size());
      piece.remove_prefix(count);
      target = target.subspan(count);
      if (target.empty()) unfilled_.pop_front();
    }
  }
}

void Upload::Release() {
  source_.constants.clear();
  source_.files.clear();
  buffers_.clear();
}

absl::StatusOr<const ModelSource*> Upload::Receive(LoadReader read) {
  uint64_t received = 0;
  for (v1::LoadRequest next; read(next); Append(next.chunk())) {
    if (next.has_header()) return InvalidArgument("a load has only one header");
    received += next.chunk().size();
    if (received > expected_bytes_) break;
  }
  if (received == expected_bytes_) return &source_;
  return InvalidArgument("the header announces ", expected_bytes_, " bytes, but the chunks have ",
                         received);
}

}  // namespace opserve
