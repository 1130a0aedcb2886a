#include "server/api/kserve/inference.h"

#include <utility>

#include "core/base/stopwatch.h"
#include "server/api/kserve/inputs.h"
#include "server/api/kserve/outputs.h"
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
  const absl::StatusOr<NamedTensors> feeds =
      wanted.ok() ? DecodeInputs(request, config, parts.shared_memory, parts.platform.allocator())
                  : wanted.status();
  const double decode_seconds = decoding.seconds();
  if (!feeds.ok()) {
    config.statistics->AddRefusal(decode_seconds);
    return feeds.status();
  }
  ABSL_ASSIGN_OR_RETURN(const ScheduledResult run,
                        RunModel(target, *feeds, target.defaults, control, parts.run_metrics));
  if (config.settings.max_batch_size() > 1 && run.batch_rows == 0 && !feeds->empty()) {
    config.statistics->CorrectRows(request.inputs(0).shape(0), run.result.compute_seconds);
  }
  before_encoding();
  const Stopwatch encoding;
  ABSL_ASSIGN_OR_RETURN(
      const Reservation copies,
      parts.platform.allocator().Reserve(wanted->CopiedBytes(run.result.outputs), "the response"));
  response.set_model_name(BaseName(target));
  response.set_model_version(absl::StrCat(ServedVersion(target)));
  response.set_id(request.id());
  ABSL_RETURN_IF_ERROR(
      wanted->Encode(run.result.outputs, parts.engine.config().max_output_bytes, response));
  config.statistics->AddCodecTime(decode_seconds, encoding.seconds());
  return absl::OkStatus();
}

}  // namespace opserve::kserve
