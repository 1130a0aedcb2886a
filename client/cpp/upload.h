#ifndef OPSERVE_CLIENT_CPP_UPLOAD_H_
#define OPSERVE_CLIENT_CPP_UPLOAD_H_

#include <grpcpp/support/sync_stream.h>

#include <filesystem>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/client.h"

namespace opserve::client {

// The messages of a Load or an Inspect, which can be sent any number of times. A graph's constants
// are shared, not copied, and files are read while they are sent. Several threads may call WriteTo
// at once.
class Upload {
 public:
  static Upload OfGraph(v1::Graph graph, const LoadOptions& options);
  static absl::StatusOr<Upload> OfFiles(const std::filesystem::path& path,
                                        const std::vector<std::string>& fetch,
                                        const LoadOptions& options);

  void set_holder(const std::string& holder) { header_.set_holder(holder); }

  absl::Status WriteTo(grpc::ClientWriter<v1::LoadRequest>& writer, const std::string& name,
                       const ProgressCallback& progress, const std::stop_token& stop = {}) const;

 private:
  explicit Upload(const LoadOptions& options);

  v1::LoadHeader header_;
  std::vector<uint64_t> sizes_;  // Of the constants, or of the files.
  std::vector<absl::Cord> constants_;
  std::vector<std::filesystem::path> files_;
};

}  // namespace opserve::client

#endif  // OPSERVE_CLIENT_CPP_UPLOAD_H_
