#include "client/cpp/upload.h"

#include <grpcpp/impl/proto_utils.h>

#include <algorithm>
#include <fstream>
#include <numeric>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cpp/model_files.h"

namespace opserve::client {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kChunkBytes = 1 << 19;

absl::Status Unreadable(const fs::path& path) {
  return absl::InvalidArgumentError("cannot read '" + path.string() + "'");
}

}  // namespace

Upload::Upload(const LoadOptions& options) {
  *header_.mutable_options() = options.defaults;
  if (options.batching.ByteSizeLong() > 0) *header_.mutable_batching() = options.batching;
  if (!options.strict_shapes) header_.set_strict_shapes(false);
}

Upload Upload::OfGraph(v1::Graph graph, const LoadOptions& options) {
  Upload upload(options);
  upload.header_.mutable_streamed_constants()->Swap(graph.mutable_constants());
  *upload.header_.mutable_graph() = std::move(graph);
  for (v1::Tensor& constant : *upload.header_.mutable_streamed_constants()) {
    upload.sizes_.push_back(upload.constants_.emplace_back(constant.data()).size());
    constant.clear_data();
  }
  return upload;
}

absl::StatusOr<Upload> Upload::OfFiles(const fs::path& path, const std::vector<std::string>& fetch,
                                       const LoadOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<fs::path> files, FindModelFiles(path));
  Upload upload(options);
  upload.header_.mutable_graph()->mutable_fetch()->Add(fetch.begin(), fetch.end());
  for (const fs::path& file : files) {
    std::error_code error;
    upload.sizes_.push_back(fs::file_size(file, error));
    if (!error) upload.files_.push_back(fs::absolute(file, error));
    if (error) return Unreadable(file);
    v1::FileInfo& info = *upload.header_.add_files();
    info.set_name(file.lexically_proximate(files[0].parent_path()).string());
    info.set_size(upload.sizes_.back());
  }
  return upload;
}

absl::Status Upload::WriteTo(grpc::ClientWriter<v1::LoadRequest>& writer, const std::string& name,
                             const ProgressCallback& progress, const std::stop_token& stop) const {
  v1::LoadRequest request;
  *request.mutable_header() = header_;
  request.mutable_header()->set_name(name);
  bool open = writer.Write(request);
  const uint64_t total = std::reduce(sizes_.begin(), sizes_.end());
  uint64_t sent = 0;
  for (size_t part = 0; open && part < sizes_.size(); ++part) {
    std::ifstream file;
    if (!files_.empty()) file.open(files_[part], std::ios::binary);
    for (uint64_t done = 0; open && done < sizes_[part]; done += kChunkBytes) {
      if (stop.stop_requested()) return absl::CancelledError("the client was closed");
      const uint64_t bytes = std::min(kChunkBytes, sizes_[part] - done);
      if (files_.empty()) {
        request.set_chunk(constants_[part].Subcord(done, bytes));
      } else {
        std::string chunk(bytes, '\0');
        if (!file.read(chunk.data(), std::ssize(chunk))) return Unreadable(files_[part]);
        request.set_chunk(absl::Cord(std::move(chunk)));
      }
      open = writer.Write(request);
      if (progress) progress(sent += bytes, total);
    }
  }
  return absl::OkStatus();
}

}  // namespace opserve::client
