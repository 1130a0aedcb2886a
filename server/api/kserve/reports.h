#ifndef OPSERVE_SERVER_API_KSERVE_REPORTS_H_
#define OPSERVE_SERVER_API_KSERVE_REPORTS_H_

#include "inference/grpc_service.pb.h"
#include "server/api/server_parts.h"
#include "server/models/model_table.h"

// Handlers of the read-only methods.

namespace opserve::kserve {

absl::Status ReportServer(const ServerParts& parts, inference::ServerMetadataResponse& response);

absl::Status ReportMetadata(const ServerParts& parts,
                            const inference::ModelMetadataRequest& request, RunControl& control,
                            inference::ModelMetadataResponse& response);

absl::Status ReportConfig(const ServerParts& parts, const inference::ModelConfigRequest& request,
                          RunControl& control, inference::ModelConfig& response);

absl::Status ReportStatistics(const ModelTable& models,
                              const inference::ModelStatisticsRequest& request,
                              inference::ModelStatisticsResponse& response);

absl::Status ReportIndex(const ModelRepository& repository, bool only_ready,
                         inference::RepositoryIndexResponse& response);

}  // namespace opserve::kserve

#endif  // OPSERVE_SERVER_API_KSERVE_REPORTS_H_
