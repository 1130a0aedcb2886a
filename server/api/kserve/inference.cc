#include "server/api/kserve/inference.h"

#include <utility>

#include "core/base/stopwatch.h"
#include "server/api/kserve/inputs.h"
#include "server/api/kserve/outputs.h"
#include "server/api/kserve/scheduling.h"
#include "server/models/run_model.h"
#include "server/models/served_models.h"

namespace opserve::kserve {

absl::Status Infer(const ServerParts& parts, const inference::ModelInferRequest& request,
                   RunControl& control, inference::ModelInferResponse& response,
                   absl::FunctionRef<void()> before_encoding) {
  const Stopwatch decoding;
  ABSL_ASSIGN_OR_RETURN(const LoadedModel target,
                        FindServed(parts.models, request.model_name(), request.model_version()));
  const ModelConfig& config = *target.config;
  const absl::StatusOr<WantedOutputs> wanted =
      WantedOutputs::Of(request, config, parts.shared_memory);
  const absl::StatusOr<Scheduling> scheduling =
      wanted.ok() ? SchedulingOf(request.parameters(), config.settings.dynamic_batching())
                  : wanted.status();
  const absl::StatusOr<NamedTensors> feeds =
      scheduling.ok()
          ? DecodeInputs(request, config, parts.shared_memory, parts.platform.allocator())
          : scheduling.status();
  const double decode_seconds = decoding.seconds();
  if (!feeds.ok()) {
    config.statistics->AddRefusal(decode_seconds);
    return feeds.status();
  }
  const absl::StatusOr<RunResult> run = RunModel(parts.engine, target, *feeds, target.defaults,
                                                 *scheduling, control, parts.run_metrics);
  // Triton's clients and load balancers expect this code when they should try again.
  if (IsQueueFull(run.status())) return absl::UnavailableError(run.status().message());
  ABSL_RETURN_IF_ERROR(run.status());
  before_encoding();
  const Stopwatch encoding;
  ABSL_ASSIGN_OR_RETURN(
      const Reservation copies,
      parts.platform.allocator().Reserve(wanted->CopiedBytes(run->outputs), "the response"));
  response.set_model_name(BaseName(target));
  response.set_model_version(absl::StrCat(ServedVersion(target)));
  response.set_id(request.id());
  ABSL_RETURN_IF_ERROR(
      wanted->Encode(run->outputs, parts.engine.config().max_output_bytes, response));
  config.statistics->AddCodecTime(decode_seconds, encoding.seconds());
  return absl::OkStatus();
}

}  // namespace opserve::kserve
