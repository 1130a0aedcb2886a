#include "server/api/kserve/reports.h"

#include <array>
#include <cmath>

#include "core/base/version.h"
#include "server/api/message_text.h"
#include "server/memory/shared_memory.h"
#include "server/models/config/datatypes.h"
#include "server/models/model_config.h"
#include "server/models/output_types.h"
#include "server/models/repository/model_repository.h"
#include "server/models/served_models.h"

namespace opserve::kserve {
namespace {

constexpr std::string_view kName = "opserve";

// Repeats the configuration's platform, because some clients change their behaviour by it.
std::string_view PlatformOf(const inference::ModelConfig& settings) {
  return settings.platform().empty() ? kName : settings.platform();
}

void Describe(const TensorSpec& spec, inference::ModelMetadataResponse::TensorMetadata& message) {
  message.set_name(spec.name);
  if (spec.dtype) message.set_datatype(Datatype(*spec.dtype));
  if (spec.shape) message.mutable_shape()->Assign(spec.shape->begin(), spec.shape->end());
}

// Fills in what the configuration omits from its inputs or outputs. The configured ones come first
// in `specs`, in the same order.
template <typename Setting>
void Complete(const std::vector<TensorSpec>& specs, bool batched,
              google::protobuf::RepeatedPtrField<Setting>& settings) {
  for (int i = 0; i < std::ssize(specs); ++i) {
    const TensorSpec& spec = specs[i];
    if (spec.implicit) continue;
    Setting& setting = i < settings.size() ? settings[i] : *settings.Add();
    setting.set_name(spec.name);
    if (spec.dtype) setting.set_data_type(ConfigType(*spec.dtype));
    if (spec.shape && !spec.shape->empty()) {
      setting.mutable_dims()->Assign(spec.shape->begin() + (batched ? 1 : 0), spec.shape->end());
    }
    if constexpr (std::is_same_v<Setting, inference::ModelInput>)
      setting.set_optional(spec.optional);
  }
}

void Set(uint64_t count, double seconds, inference::StatisticDuration* duration) {
  duration->set_count(count);
  duration->set_ns(std::llround(seconds * 1e9));
}

void Describe(const LoadedModel& loaded, inference::ModelStatistics& message) {
  const ModelStatistics::Totals totals = loaded.config->statistics->totals();
  message.set_name(BaseName(loaded));
  message.set_version(absl::StrCat(ServedVersion(loaded)));
  message.set_last_inference(totals.last_request_ms);
  message.set_inference_count(totals.rows);
  inference::InferStatistics& requests = *message.mutable_inference_stats();
  const uint64_t count = totals.success.count;
  Set(count, totals.success.seconds, requests.mutable_success());
  Set(totals.failure.count, totals.failure.seconds, requests.mutable_fail());
  Set(count, totals.queue_seconds, requests.mutable_queue());
  Set(count, totals.decode_seconds, requests.mutable_compute_input());
  Set(count, totals.compute_seconds, requests.mutable_compute_infer());
  Set(count, totals.encode_seconds, requests.mutable_compute_output());
  for (const auto& [rows, runs] : totals.runs) {
    inference::InferBatchStatistics& batches = *message.add_batch_stats();
    batches.set_batch_size(rows);
    Set(runs.count, runs.seconds, batches.mutable_compute_infer());
    message.set_execution_count(message.execution_count() + runs.count);
  }
}

}  // namespace

absl::Status ReportServer(const ServerParts& parts, inference::ServerMetadataResponse& response) {
  response.set_name(kName);
  response.set_version(Version());
  for (const char* const extension : {"binary_tensor_data", "classification", "model_configuration",
                                      "model_repository", "sequence", "statistics"}) {
    response.add_extensions(extension);
  }
  if (parts.shared_memory.enabled()) response.add_extensions("system_shared_memory");
  return absl::OkStatus();
}

absl::Status ReportMetadata(const ServerParts& parts,
                            const inference::ModelMetadataRequest& request, RunControl& control,
                            inference::ModelMetadataResponse& response) {
  ABSL_ASSIGN_OR_RETURN(const LoadedModel loaded,
                        FindServed(parts.models, request.name(), request.version()));
  ABSL_ASSIGN_OR_RETURN(const std::vector<TensorSpec> outputs,
                        DescribeOutputs(loaded, parts.engine, parts.platform.allocator(), control));
  response.set_name(BaseName(loaded));
  response.set_platform(PlatformOf(loaded.config->settings));
  for (const LoadedModel& version : request.version().empty()
                                        ? ListServed(parts.models, BaseName(loaded))
                                        : std::vector{loaded}) {
    response.add_versions(absl::StrCat(ServedVersion(version)));
  }
  for (const TensorSpec& input : loaded.config->inputs.all()) {
    if (!input.implicit) Describe(input, *response.add_inputs());
  }
  for (const TensorSpec& output : outputs) {
    if (!output.implicit) Describe(output, *response.add_outputs());
  }
  return absl::OkStatus();
}

absl::Status ReportConfig(const ServerParts& parts, const inference::ModelConfigRequest& request,
                          RunControl& control, inference::ModelConfig& response) {
  ABSL_ASSIGN_OR_RETURN(const LoadedModel loaded,
                        FindServed(parts.models, request.name(), request.version()));
  ABSL_ASSIGN_OR_RETURN(const std::vector<TensorSpec> outputs,
                        DescribeOutputs(loaded, parts.engine, parts.platform.allocator(), control));
  response = loaded.config->settings;
  response.set_name(BaseName(loaded));
  response.set_platform(PlatformOf(loaded.config->settings));
  if (response.backend().empty()) response.set_backend(kName);
  if (!response.has_version_policy())
    response.mutable_version_policy()->mutable_latest()->set_num_versions(1);
  const auto has_rows = [](const TensorSpec& spec) {
    return spec.shape && !spec.shape->empty() && spec.shape->front() < 0;
  };
  if (loaded.config->has_implied_rows && std::ranges::all_of(outputs, has_rows))
    response.set_max_batch_size(INT32_MAX);
  const bool batched = response.max_batch_size() > 0;
  Complete(loaded.config->inputs.all(), batched, *response.mutable_input());
  Complete(outputs, batched, *response.mutable_output());
  return absl::OkStatus();
}

absl::Status ReportStatistics(const ModelTable& models,
                              const inference::ModelStatisticsRequest& request,
                              inference::ModelStatisticsResponse& response) {
  std::vector<LoadedModel> versions;
  if (request.name().empty() || request.version().empty()) {
    versions = ListServed(models, request.name());
  }
  if (versions.empty() && !request.name().empty()) {
    ABSL_ASSIGN_OR_RETURN(versions.emplace_back(),
                          FindServed(models, request.name(), request.version()));
  }
  for (const LoadedModel& loaded : versions) Describe(loaded, *response.add_model_stats());
  return absl::OkStatus();
}

absl::Status ReportIndex(const ModelRepository& repository, bool only_ready,
                         inference::RepositoryIndexResponse& response) {
  constexpr std::array<std::string_view, 3> kStates = {"READY", "LOADING", "UNAVAILABLE"};
  for (const ModelRepository::Entry& entry : repository.Index()) {
    if (only_ready && entry.state != ModelRepository::State::kReady) continue;
    inference::RepositoryIndexResponse::ModelIndex& message = *response.add_models();
    message.set_name(AsText(entry.name));
    if (entry.version) message.set_version(absl::StrCat(*entry.version));
    message.set_state(kStates[static_cast<size_t>(entry.state)]);
    message.set_reason(AsText(entry.reason));
  }
  return absl::OkStatus();
}

}  // namespace opserve::kserve
