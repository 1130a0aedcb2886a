#ifndef OPSERVE_CLIENT_CLI_GRAPH_FILE_H_
#define OPSERVE_CLIENT_CLI_GRAPH_FILE_H_

#include <optional>
#include <string>

#include "core/base/status.h"
#include "opserve/v1/opserve.pb.h"

namespace opserve::cli {

// Reads a Graph in JSON or in protobuf's text format. Returns nullopt if the path is not a graph
// file, and so may be a model.
absl::StatusOr<std::optional<v1::Graph>> ReadGraphFile(const std::string& path);

}  // namespace opserve::cli

#endif  // OPSERVE_CLIENT_CLI_GRAPH_FILE_H_
