#include "server/api/opserve/opserve_handlers.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "core/base/fault_points.h"
#include "core/base/numbers.h"
#include "core/base/stopwatch.h"
#include "core/formats/onnx/importer.h"
#include "core/runtime/precision_names.h"
#include "server/scheduling/batch_rows.h"
#include "server/api/opserve/describe.h"
#include "server/models/model_config.h"
#include "server/models/model_interface.h"
#include "server/models/repository/model_repository.h"
#include "server/memory/parse_cost.h"
#include "server/api/opserve/tensor_codec.h"
#include "server/api/opserve/upload.h"

namespace opserve {

namespace {

BatchingOptions OptionsOf(const v1::Batching& given) {
  const auto& preferred = given.preferred_batch_sizes();
  return {given.max_batch_size(),
          given.max_delay_seconds(),
          given.max_queue_size(),
          {preferred.begin(), preferred.end()}};
}

absl::Status CheckHolder(const std::string& holder) {
  constexpr size_t kMaxBytes = 64;
  if (holder.size() <= kMaxBytes) return absl::OkStatus();
  return InvalidArgument("holder has ", holder.size(), " bytes, but may have at most ", kMaxBytes);
}

}  // namespace

absl::StatusOr<RunOptions> Overlay(RunOptions defaults, const v1::RunOptions& given) {
  RunOptions options = std::move(defaults);
  if (!given.device().empty()) options.device = given.device();
  if (!given.backend().empty()) options.backend = given.backend();
  if (!given.precision().empty()) {
    ABSL_ASSIGN_OR_RETURN(options.precision, ParsePrecision(given.precision()));
  }
  options.reference |= given.reference();
  options.profile |= given.profile();
  options.deterministic |= given.deterministic();
  return options;
}

absl::StatusOr<LoadedModel> OpserveHandlers::TargetOf(const v1::RunRequest& request) {
  if (request.has_model()) return models_.Find(request.model(), request.holder());
  if (!request.has_graph()) return InvalidArgument("the request has neither a graph nor a model");
  ModelSource source{request.graph()};
  ABSL_ASSIGN_OR_RETURN(source.constants, DecodeTensors(request.graph().constants(), "constant",
                                                        platform_.allocator()));
  const std::string handle = source.Handle();
  LoadedModel target{.model = models_.FindResident(handle), .one_shot = true};
  if (target.model == nullptr) {
    ABSL_ASSIGN_OR_RETURN(target.model, source.Import(handle, platform_));
    models_.KeepRecent(target.model);
  }
  return target;
}

absl::Status OpserveHandlers::Run(const v1::RunRequest& request, RunControl& control,
                           v1::RunResponse& response) {
  const Stopwatch watch;
  ABSL_ASSIGN_OR_RETURN(const LoadedModel target, TargetOf(request));
  ABSL_ASSIGN_OR_RETURN(const NamedTensors feeds,
                        DecodeTensors(request.feeds(), "feed", platform_.allocator()));
  const double decode_seconds = watch.seconds();
  ABSL_ASSIGN_OR_RETURN(const RunOptions options, Overlay(target.defaults, request.options()));
  ABSL_ASSIGN_OR_RETURN(Dispatcher::Outcome outcome,
                        dispatcher_.Run(target, feeds, options, control));
  RunResult& result = outcome.result;
  result.compute_seconds += decode_seconds;
  for (const auto& [name, tensor] : result.outputs) {
    if (DeclaresOutput(target, name)) EncodeTensor(name, tensor, *response.add_outputs());
  }
  *response.mutable_report() = Describe(result);
  response.mutable_report()->set_batch_size(outcome.batch_rows);
  return absl::OkStatus();
}

absl::Status OpserveHandlers::Load(LoadReader read, RunControl& control, v1::LoadResponse& response,
                            const absl::Status& may_administer) {
  ABSL_ASSIGN_OR_RETURN(const v1::LoadHeader header, ReadHeader(read));
  LoadedModel loaded{.name = header.name(), .batching = OptionsOf(header.batching())};
  if (!loaded.name.empty()) {
    ABSL_RETURN_IF_ERROR(may_administer);
  }
  ABSL_RETURN_IF_ERROR(Validate(loaded.batching));
  ABSL_ASSIGN_OR_RETURN(loaded.defaults, Overlay({}, header.options()));
  ABSL_RETURN_IF_ERROR(CheckModelName(loaded.name));
  ABSL_RETURN_IF_ERROR(CheckHolder(header.holder()));
  ABSL_RETURN_IF_ERROR(repository_.CheckNameIsFree(loaded.name, control));
  ABSL_RETURN_IF_ERROR(models_.CheckRoomFor(loaded.name));
  ABSL_RETURN_IF_ERROR(engine_.Resolve(loaded.defaults).status());
  ABSL_ASSIGN_OR_RETURN(Upload upload, Upload::Begin(header, platform_.allocator()));
  ABSL_ASSIGN_OR_RETURN(const ModelSource* const source, upload.Receive(read));
  const bool strict_shapes = !header.has_strict_shapes() || header.strict_shapes();
  const std::string handle = source->Handle(strict_shapes);
  loaded.model = models_.FindResident(handle);
  if (loaded.model == nullptr) {
    ABSL_ASSIGN_OR_RETURN(loaded.model, source->Import(handle, platform_, strict_shapes));
    upload.Release();
    engine_.WarmStart(*loaded.model, control).IgnoreError();
  }
  PausePoint("publish");
  // Nobody would unload a model whose client has gone.
  control.poll();
  ABSL_RETURN_IF_ERROR(control.cancellation.Check());
  if (loaded.batching.enabled() && HasFixedRows(*loaded.model)) {
    spdlog::warn("requests for model {} run alone: its file fixes the first size of an input",
                 loaded.model->handle());
  }
  *response.mutable_model() = Describe(loaded);
  if (!loaded.name.empty()) kserve::AttachDefaultConfig(loaded);
  ABSL_RETURN_IF_ERROR(models_.Load(std::move(loaded), may_administer, header.holder()));
  spdlog::info("loaded model {} {}: {} ops, {}", Quote(header.name()), handle,
               response.model().ops(), FormatBytes(response.model().bytes()));
  return absl::OkStatus();
}

absl::Status OpserveHandlers::Inspect(LoadReader read, v1::InspectResponse& response) const {
  ABSL_ASSIGN_OR_RETURN(const v1::LoadHeader header, ReadHeader(read));
  if (header.files().empty()) return InvalidArgument("the header announces no files");
  ABSL_ASSIGN_OR_RETURN(Upload upload, Upload::Begin(header, platform_.allocator()));
  ABSL_ASSIGN_OR_RETURN(const ModelSource* const source, upload.Receive(read));
  const absl::Status imported = source->Import("", platform_).status();
  ABSL_ASSIGN_OR_RETURN(const Reservation reserved,
                        ReserveForParsing(source->files[0], platform_.allocator()));
  const absl::StatusOr<ModelSummary> summary =
      (IsOnnx(source->files) ? SummarizeOnnx : SummarizePaddle)(source->files[0]);
  // Of a file that cannot be read at all, the importer knows more.
  if (!summary.ok()) return imported.ok() ? summary.status() : imported;
  response = Describe(*summary);
  response.set_problem(imported.message());
  return absl::OkStatus();
}

absl::Status OpserveHandlers::Tune(const v1::TuneRequest& request, RunControl& control,
                            absl::FunctionRef<void(const v1::TuneResponse&)> write) {
  ABSL_ASSIGN_OR_RETURN(const LoadedModel target, models_.Find(request.model(), request.holder()));
  ABSL_ASSIGN_OR_RETURN(const NamedTensors feeds,
                        DecodeTensors(request.feeds(), "feed", platform_.allocator()));
  ABSL_RETURN_IF_ERROR(CheckFeeds(target, feeds));
  v1::TuneResponse response;
  const auto advance = [&] {
    const uint32_t done = control.progress.done;
    const uint32_t total = control.progress.total;
    const bool moved = done != response.ops_done() || total != response.ops_total();
    response.set_ops_done(done);
    response.set_ops_total(total);
    return moved;
  };
  control.poll = [&, watch_client = std::move(control.poll)] {
    watch_client();
    if (advance()) write(response);
  };
  ABSL_ASSIGN_OR_RETURN(const RunOptions options, Overlay(target.defaults, request.options()));
  ABSL_ASSIGN_OR_RETURN(const RunResult result,
                        engine_.Tune(*target.model, feeds, options, control));
  engine_.RecordShapes(*target.model, feeds, options);
  advance();
  response.set_done(true);
  response.set_tuned(result.tuned);
  *response.mutable_report() = Describe(result);
  write(response);
  return absl::OkStatus();
}

absl::Status OpserveHandlers::Unload(const v1::UnloadRequest& request, RunControl& control,
                              const absl::Status& may_administer) {
  // Only the repository knows a model that has failed, and unloading that gives it up.
  if (std::ranges::count(repository_.Failures(), request.model(), &ModelRepository::Failure::name) >
      0) {
    ABSL_RETURN_IF_ERROR(may_administer);
    return repository_.Unload(request.model(), control);
  }
  ABSL_RETURN_IF_ERROR(models_.Unload(request.model(), may_administer, request.holder()));
  spdlog::info("unloaded model {}", Quote(request.model()));
  return absl::OkStatus();
}

absl::Status OpserveHandlers::ListModels(const v1::ListModelsRequest& request,
                                  v1::ListModelsResponse& response,
                                  const absl::Status& may_administer) const {
  // Whoever has the handle of a model without a name can run it, and feed its weights.
  const std::vector<LoadedModel> listed =
      may_administer.ok() ? models_.List()
                          : models_.ListForUser(request.handle(), request.holder());
  for (const LoadedModel& loaded : listed) *response.add_models() = Describe(loaded);
  for (const ModelRepository::Failure& failure : repository_.Failures()) {
    *response.add_failures() = Describe(failure);
  }
  response.set_handle_expired(models_.HasExpired(request.handle(), request.holder()));
  return absl::OkStatus();
}

absl::Status OpserveHandlers::ListOps(const v1::ListOpsRequest& request,
                               v1::ListOpsResponse& response) const {
  if (request.name().empty()) {
    for (const auto& [name, schema] : platform_.ops().schemas())
      *response.add_ops() = Describe(schema);
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const OpSchema* const schema, platform_.ops().Find(request.name()));
  *response.add_ops() = Describe(*schema);
  return absl::OkStatus();
}

absl::Status OpserveHandlers::ListDevices(v1::ListDevicesResponse& response) const {
  for (const std::unique_ptr<Device>& device : platform_.devices()) {
    *response.add_devices() =
        Describe(device->info(), platform_.backends(), engine_.config().workers);
  }
  return absl::OkStatus();
}

absl::Status OpserveHandlers::GetCacheStats(v1::GetCacheStatsResponse& response) const {
  response = DescribeTuning(engine_);
  return absl::OkStatus();
}

}  // namespace opserve
