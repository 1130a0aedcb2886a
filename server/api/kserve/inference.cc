#include "server/api/kserve/inference.h"

#include <utility>

#include "core/base/stopwatch.h"
#include "server/api/kserve/inputs.h"
#include "server/api/kserve/outputs.h"
#include "server/api/kserve/scheduling.h"
#include "server/api/kserve/sequence_call.h"
#include "server/models/run_model.h"
#include "server/models/served_models.h"

namespace opserve::kserve {

absl::Status Infer(const ServerParts& parts, const inference::ModelInferRequest& request,
                   const Call& call, RunControl& control, inference::ModelInferResponse& response,
                   absl::FunctionRef<void()> before_encoding) {
  const Stopwatch decoding;
  SequenceCall sequence(parts, request, call);
  ABSL_ASSIGN_OR_RETURN(const LoadedModel target, sequence.FindTarget());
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
  const auto encode = [&](const NamedTensors& computed) -> absl::Status {
    const Stopwatch encoding;
    ABSL_ASSIGN_OR_RETURN(
        const Reservation copies,
        parts.platform.allocator().Reserve(wanted->CopiedBytes(computed), "the response"));
    response.set_model_name(BaseName(target));
    response.set_model_version(absl::StrCat(ServedVersion(target)));
    response.set_id(request.id());
    ABSL_RETURN_IF_ERROR(
        wanted->Encode(computed, parts.engine.config().max_output_bytes, response));
    config.statistics->AddCodecTime(decode_seconds, encoding.seconds());
    return absl::OkStatus();
  };
  const auto run = [&]() -> absl::Status {
    if (config.sequence) {
      const auto deliver = [&](const RunResult& result) {
        return encode(wanted->AtGraphPositions(result.outputs));
      };
      return sequence.Step(target,
                           {.feeds = *feeds,
                            .fetch = wanted->Names(),
                            .scheduling = *scheduling,
                            .deliver = deliver},
                           control);
    }
    ABSL_ASSIGN_OR_RETURN(const RunResult result,
                          RunModel(parts.engine, target, *feeds, target.defaults, *scheduling,
                                   control, parts.run_metrics));
    before_encoding();
    return encode(result.outputs);
  };
  const absl::Status status = run();
  // Triton's clients and load balancers expect this code when they should try again.
  return IsQueueFull(status) ? absl::UnavailableError(status.message()) : status;
}

}  // namespace opserve::kserve
