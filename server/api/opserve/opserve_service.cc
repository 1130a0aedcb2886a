#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "core/base/fault_points.h"
#include "core/base/numbers.h"
#include "core/base/stopwatch.h"
#include "core/compiler/continuity.h"
#include "core/compiler/slow_ops.h"
#include "core/formats/onnx/importer.h"
#include "server/api/opserve/codec.h"
#include "server/api/opserve/describe.h"
#include "server/api/opserve/sequences.h"
#include "server/api/opserve/services.h"
#include "server/api/opserve/upload.h"
#include "server/auth/access_control.h"
#include "server/call/call_ids.h"
#include "server/models/model_config.h"
#include "server/models/model_interface.h"
#include "server/models/repository/model_repository.h"
#include "server/models/run_model.h"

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

absl::StatusOr<LoadedModel> TargetOf(const ServerParts& parts, const v1::RunRequest& request) {
  if (request.has_model()) return parts.models.Find(request.model(), request.holder());
  if (!request.has_graph()) return InvalidArgument("the request has neither a graph nor a model");
  if (!request.fetch().empty())
    return InvalidArgument("a graph's outputs are named by the graph's own fetch");
  ModelSource source{request.graph()};
  ABSL_ASSIGN_OR_RETURN(source.constants, DecodeTensors(request.graph().constants(), "constant",
                                                        parts.platform.allocator()));
  const std::string handle = source.Handle();
  LoadedModel target{.model = parts.models.FindResident(handle), .is_one_shot = true};
  if (target.model == nullptr) {
    ABSL_ASSIGN_OR_RETURN(target.model, source.Import(handle, parts.platform));
    parts.models.KeepRecent(target.model);
  }
  return target;
}

absl::Status HandleRun(const ServerParts& parts, const v1::RunRequest& request, RunControl& control,
                       v1::RunResponse& response) {
  const Stopwatch watch;
  std::shared_ptr<Sequence> sequence;
  if (request.has_sequence()) {
    ABSL_ASSIGN_OR_RETURN(sequence, FindSequence(parts, request.sequence().id()));
  }
  ABSL_ASSIGN_OR_RETURN(const LoadedModel target,
                        sequence ? sequence->target() : TargetOf(parts, request));
  ABSL_ASSIGN_OR_RETURN(const NamedTensors feeds,
                        DecodeTensors(request.feeds(), "feed", parts.platform.allocator()));
  const double decode_seconds = watch.seconds();
  ABSL_ASSIGN_OR_RETURN(const RunOptions options, Overlay(target.defaults, request.options()));
  const Strings fetch(request.fetch().begin(), request.fetch().end());
  const auto run = [&] {
    if (sequence != nullptr) {
      return sequence->Step(parts.engine,
                            {feeds, fetch, request.sequence().number(), options.profile}, control,
                            parts.run_metrics);
    }
    return fetch.empty()
               ? RunModel(parts.engine, target, feeds, options, {}, control, parts.run_metrics)
               : RunForOutputs(parts.engine, target, feeds, fetch, options, control,
                               parts.run_metrics);
  };
  ABSL_ASSIGN_OR_RETURN(RunResult result, run());
  result.compute_seconds += decode_seconds;
  for (const auto& [name, tensor] : result.outputs) {
    if (DeclaresOutput(target, name)) EncodeTensor(name, tensor, *response.add_outputs());
  }
  *response.mutable_report() = Describe(result);
  if (target.batching.enabled() || result.batch.requests > 1) {
    response.mutable_report()->set_batch_size(result.batch.rows);
  }
  return absl::OkStatus();
}

// Here and below, `may_administer` is OK for an admin, and otherwise the error to return if the
// request turns out to need that role.
absl::Status HandleLoad(const ServerParts& parts, LoadReader read, RunControl& control,
                        v1::LoadResponse& response, const absl::Status& may_administer) {
  ABSL_ASSIGN_OR_RETURN(const v1::LoadHeader header, ReadHeader(read));
  LoadedModel loaded{.name = header.name(), .batching = OptionsOf(header.batching())};
  if (!loaded.name.empty()) {
    ABSL_RETURN_IF_ERROR(may_administer);
  }
  ABSL_RETURN_IF_ERROR(Validate(loaded.batching));
  ABSL_ASSIGN_OR_RETURN(loaded.defaults, Overlay({}, header.options()));
  ABSL_RETURN_IF_ERROR(CheckModelName(loaded.name));
  ABSL_RETURN_IF_ERROR(CheckHolder(header.holder()));
  ABSL_RETURN_IF_ERROR(parts.repository.CheckNameIsFree(loaded.name, control));
  ABSL_RETURN_IF_ERROR(parts.models.CheckRoomFor(loaded.name));
  ABSL_RETURN_IF_ERROR(parts.engine.Resolve(loaded.defaults).status());
  ABSL_ASSIGN_OR_RETURN(Upload upload, Upload::Begin(header, parts.platform.allocator()));
  ABSL_ASSIGN_OR_RETURN(const ModelSource* const source, upload.Receive(read));
  const bool strict_shapes = !header.has_strict_shapes() || header.strict_shapes();
  const std::string handle = source->Handle(strict_shapes);
  // If the file is at fault, the importer's error is the more precise one.
  const absl::StatusOr<std::shared_ptr<const ModelSummary>> summary =
      source->Summarize(parts.platform);
  loaded.model = parts.models.FindResident(handle);
  if (loaded.model == nullptr) {
    ABSL_ASSIGN_OR_RETURN(loaded.model, source->Import(handle, parts.platform, strict_shapes));
    upload.Release();
    parts.engine.WarmStart(*loaded.model, control).IgnoreError();
  }
  ABSL_ASSIGN_OR_RETURN(loaded.summary, summary);
  if (loaded.defaults.max_error > 0) {
    ABSL_RETURN_IF_ERROR(CheckOutputsAreContinuous(loaded.model->graph()));
  }
  PausePoint("publish");
  // Nobody would unload a model whose client has gone.
  control.poll();
  ABSL_RETURN_IF_ERROR(control.cancellation.Check());
  *response.mutable_model() = Describe(loaded);
  if (!loaded.name.empty()) AttachDefaultConfig(loaded);
  ABSL_RETURN_IF_ERROR(parts.models.Load(std::move(loaded), may_administer, header.holder()));
  spdlog::info("loaded model {} {}: {} ops, {}", Quote(header.name()), handle,
               response.model().ops(), FormatBytes(response.model().bytes()));
  return absl::OkStatus();
}

absl::Status HandleInspect(const ServerParts& parts, LoadReader read, RunControl& control,
                           v1::InspectResponse& response) {
  ABSL_ASSIGN_OR_RETURN(const v1::LoadHeader header, ReadHeader(read));
  if (header.files().empty()) return InvalidArgument("the header announces no files");
  ABSL_ASSIGN_OR_RETURN(Upload upload, Upload::Begin(header, parts.platform.allocator()));
  ABSL_ASSIGN_OR_RETURN(const ModelSource* const source, upload.Receive(read));
  Strings slow_ops;
  const auto import = [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const auto model, source->Import("", parts.platform));
    // The rest of the answer is of use even if the server is too busy for this.
    parts.engine
        .RunOnWorker({.device = "cpu"}, control,
                     [&](const CompileContext& context) {
                       slow_ops = FindSlowOps(*model, context);
                       return absl::OkStatus();
                     })
        .IgnoreError();
    return absl::OkStatus();
  };
  const absl::Status imported = import();
  const auto summary = source->Summarize(parts.platform);
  // If the file cannot be parsed at all, the importer's error is the more precise one.
  if (!summary.ok()) return imported.ok() ? summary.status() : imported;
  response = Describe(**summary);
  response.set_problem(imported.message());
  response.mutable_slow_ops()->Assign(slow_ops.begin(), slow_ops.end());
  return absl::OkStatus();
}

absl::StatusOr<std::vector<NamedTensors>> SamplesOf(const v1::TuneRequest& request,
                                                    const LoadedModel& target,
                                                    HostAllocator& allocator) {
  constexpr int kMaxSamples = 64;
  const int count = 1 + request.more_samples_size();
  if (count > kMaxSamples)
    return InvalidArgument("there are ", count, " samples, and may be at most ", kMaxSamples);
  std::vector<NamedTensors> samples;
  for (int i = 0; i < count; ++i) {
    absl::StatusOr<NamedTensors> feeds = DecodeTensors(
        i == 0 ? request.feeds() : request.more_samples(i - 1).feeds(), "feed", allocator);
    const absl::Status status = feeds.ok() ? CheckFeeds(target, *feeds) : feeds.status();
    ABSL_RETURN_IF_ERROR(count == 1 ? status : WithContext(status, absl::StrCat("sample ", i)));
    samples.push_back(*std::move(feeds));
  }
  return samples;
}

absl::Status HandleTune(const ServerParts& parts, const v1::TuneRequest& request,
                        RunControl& control,
                        absl::FunctionRef<void(const v1::TuneResponse&)> write) {
  ABSL_ASSIGN_OR_RETURN(const LoadedModel target,
                        parts.models.Find(request.model(), request.holder()));
  ABSL_ASSIGN_OR_RETURN(const std::vector<NamedTensors> samples,
                        SamplesOf(request, target, parts.platform.allocator()));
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
  ABSL_ASSIGN_OR_RETURN(const TuneReport report,
                        parts.engine.TuneOnSamples(*target.model, samples, options, control));
  advance();
  response.set_done(true);
  response.set_tuned(report.run.tuned);
  *response.mutable_report() = Describe(report.run);
  response.set_seconds_before(report.run.seconds_before);
  response.set_seconds_after(report.run.seconds_after);
  response.set_error(report.error);
  response.set_tuning_seconds(report.seconds);
  write(response);
  return absl::OkStatus();
}

absl::Status HandleUnload(const ServerParts& parts, const v1::UnloadRequest& request,
                          RunControl& control, const absl::Status& may_administer) {
  // A model that failed to load is known only to the repository. Unloading it clears the failure.
  if (std::ranges::count(parts.repository.Failures(), request.model(),
                         &ModelRepository::Failure::name) > 0) {
    ABSL_RETURN_IF_ERROR(may_administer);
    return parts.repository.Unload(request.model(), control);
  }
  ABSL_RETURN_IF_ERROR(parts.models.Unload(request.model(), may_administer, request.holder()));
  spdlog::info("unloaded model {}", Quote(request.model()));
  return absl::OkStatus();
}

absl::Status HandleListModels(const ServerParts& parts, const v1::ListModelsRequest& request,
                              v1::ListModelsResponse& response,
                              const absl::Status& may_administer) {
  // Only admins see all handles, because an unnamed model's handle lets anybody run it and override
  // its weights.
  const std::vector<LoadedModel> listed =
      may_administer.ok() ? parts.models.List()
                          : parts.models.ListForUser(request.handle(), request.holder());
  for (const LoadedModel& loaded : listed) *response.add_models() = Describe(loaded);
  for (const ModelRepository::Failure& failure : parts.repository.Failures()) {
    *response.add_failures() = Describe(failure);
  }
  response.set_handle_expired(parts.models.HasExpired(request.handle(), request.holder()));
  return absl::OkStatus();
}

absl::Status HandleListOps(const ServerParts& parts, const v1::ListOpsRequest& request,
                           v1::ListOpsResponse& response) {
  if (request.name().empty()) {
    for (const auto& [name, schema] : parts.platform.ops().schemas())
      *response.add_ops() = Describe(schema);
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const OpSchema* const schema, parts.platform.ops().Find(request.name()));
  *response.add_ops() = Describe(*schema);
  return absl::OkStatus();
}

absl::Status HandleListDevices(const ServerParts& parts, v1::ListDevicesResponse& response) {
  for (const std::unique_ptr<Device>& device : parts.platform.devices()) {
    v1::DeviceInfo& info = *response.add_devices() =
        Describe(device->info(), parts.platform.backends(), parts.engine.workers(*device));
    for (const std::string& failure : parts.engine.verdicts().Failures(*device)) {
      info.add_failed_checks(failure);
    }
  }
  return absl::OkStatus();
}

absl::Status HandleGetCacheStats(const ServerParts& parts, v1::GetCacheStatsResponse& response,
                                 const absl::Status& may_administer) {
  response = DescribeTuning(
      parts.engine, may_administer.ok() ? parts.models.List() : parts.models.ListForUser("", ""));
  return absl::OkStatus();
}

}  // namespace

Service MakeOpserveService(const ServerParts& parts) {
  constexpr auto kLarge = Method::Requests::kLarge;
  // The trailer lets a client tell a restart, after which it loads its model again, from an unload.
  // A client without a holder cannot ask whether its load expired, so the count after the dot makes
  // an expiry look like a restart.
  const auto identify_process = [instance = FreshId(), &models = parts.models](Call& call) {
    call.AddTrailer("opserve-instance", absl::StrCat(instance, ".", models.anonymous_expiries()));
  };
  Service service("opserve.v1.OpserveService");
  service.AddUnary<v1::RunRequest, v1::RunResponse>(
      {"Run", Access::kUse, Method::Requests::kInference, Call::Tensors::kShared},
      [&](const auto& request, auto& response, Call& call) {
        return HandleRun(parts, request, call.control(), response);
      });
  service.AddClientStream<v1::LoadResponse>(
      {"Load", Access::kLoad, kLarge},
      [&, identify_process](const auto& read, auto& response, Call& call) {
        identify_process(call);
        return HandleLoad(parts, read, call.control(), response,
                          parts.access.Check(Access::kAdmin, call));
      });
  service.AddClientStream<v1::InspectResponse>(
      {"Inspect", Access::kUse, kLarge}, [&](const auto& read, auto& response, Call& call) {
        return HandleInspect(parts, read, call.control(), response);
      });
  service.AddServerStream<v1::TuneRequest>(
      {"Tune", Access::kUse, kLarge}, [&](const auto& request, const auto& write, Call& call) {
        return HandleTune(parts, request, call.control(), write);
      });
  service.AddUnary<v1::UnloadRequest, v1::UnloadResponse>(
      {"Unload", Access::kLoad}, [&](const auto& request, auto& /*response*/, Call& call) {
        return HandleUnload(parts, request, call.control(),
                            parts.access.Check(Access::kAdmin, call));
      });
  service.AddUnary<v1::ListModelsRequest, v1::ListModelsResponse>(
      {"ListModels", Access::kUse},
      [&, identify_process](const auto& request, auto& response, Call& call) {
        identify_process(call);
        return HandleListModels(parts, request, response, parts.access.Check(Access::kAdmin, call));
      });
  service.AddUnary<v1::ListOpsRequest, v1::ListOpsResponse>(
      {"ListOps", Access::kUse}, [&](const auto& request, auto& response, Call&) {
        return HandleListOps(parts, request, response);
      });
  service.AddUnary<v1::ListDevicesRequest, v1::ListDevicesResponse>(
      {"ListDevices", Access::kUse}, [&](const auto& /*request*/, auto& response, Call&) {
        return HandleListDevices(parts, response);
      });
  service.AddUnary<v1::GetCacheStatsRequest, v1::GetCacheStatsResponse>(
      {"GetCacheStats", Access::kUse}, [&](const auto& /*request*/, auto& response, Call& call) {
        return HandleGetCacheStats(parts, response, parts.access.Check(Access::kAdmin, call));
      });
  AddSequenceMethods(parts, service);
  return service;
}

}  // namespace opserve
