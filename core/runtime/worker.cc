#include "core/runtime/worker.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/base/exceptions.h"
#include "core/base/fault_points.h"
#include "core/runtime/cuda_graph_cache.h"
#include "core/runtime/step_checker.h"

namespace opserve {
namespace {

// UNAVAILABLE tells a client that another replica may do better.
absl::Status CheckHealth(const Device& device) {
  const absl::Status health = device.Health();
  if (health.ok()) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("device ", device.info().name(), " is lost: ", health.message()));
}

// Consecutive device kernels form a group that is queued together. Any other step is its own group.
size_t EndOfGroup(const Plan& plan, size_t begin) {
  size_t end = begin;
  while (end < plan.steps.size() && plan.steps[end].kind == Step::Kind::kDeviceKernel) ++end;
  return std::max(end, begin + 1);
}

// Whether a host kernel must wait for the step, since it may read what a download writes or
// overwrite what an upload reads. Feeds never change, so their uploads hold up nothing.
bool BlocksHostKernels(const Plan& plan, const Step& step) {
  return step.kind == Step::Kind::kDownload ||
         (step.kind == Step::Kind::kUpload &&
          plan.storages[step.inputs[0]].kind != Storage::Kind::kFeed);
}

}  // namespace

absl::Status Worker::Arena::Reserve(Device& device, size_t bytes) {
  if (bytes <= bytes_) return absl::OkStatus();
  *this = {};
  ABSL_ASSIGN_OR_RETURN(buffer_, device.Allocate(bytes, "intermediate results"));
  bytes_ = bytes;
  return absl::OkStatus();
}

void Worker::Arena::Trim(const Device& device) {
  if (bytes_ > device.info().memory_bytes / 8) *this = {};
}

Worker::Worker(const Platform& platform, Device& device) : platform_(platform), device_(device) {}

Worker::~Worker() = default;

absl::StatusOr<std::unique_ptr<Worker>> Worker::Create(const Platform& platform, Device& device) {
  std::unique_ptr<Worker> worker(new Worker(platform, device));
  ABSL_ASSIGN_OR_RETURN(worker->host_stream_, platform.host().CreateStream());
  ABSL_ASSIGN_OR_RETURN(worker->device_stream_, device.CreateStream());
  worker->cuda_graphs_ = std::make_unique<CudaGraphCache>(*worker->device_stream_);
  return worker;
}

absl::StatusOr<std::vector<Tensor>> Worker::Run(const Plan& plan, std::span<const Tensor> feeds,
                                                const Cancellation& cancellation,
                                                Floats* step_seconds) {
  ABSL_RETURN_IF_ERROR(CheckHealth(device_));
  absl::StatusOr<std::vector<Tensor>> outputs = Bind(plan, feeds);
  const auto run = [&](Floats* seconds) {
    absl::Status status = CatchExceptions([&] {
      if (ChecksMemory()) return CheckSteps(plan, feeds, *outputs, cancellation, seconds);
      return seconds == nullptr ? RunSteps(plan, cancellation)
                                : TimeSteps(plan, cancellation, *seconds);
    });
    // Queued work may still be using the buffers, even after a failure.
    status.Update(device_stream_->Synchronize());
    return status;
  };
  absl::Status status = outputs.ok() ? run(step_seconds) : outputs.status();
  // A device reports bad data asynchronously. Run again step by step to find the op, so that the
  // error names it as it would on the CPU.
  if ((absl::IsOutOfRange(status) || absl::IsInvalidArgument(status)) && outputs.ok() &&
      !device_.info().is_host() && step_seconds == nullptr) {
    Floats unused;
    if (absl::Status located = run(&unused); !located.ok()) status = std::move(located);
  }
  host_arena_.Trim(platform_.host());
  device_arena_.Trim(device_);
  if (status.ok()) return outputs;
  ABSL_RETURN_IF_ERROR(CheckHealth(device_));
  return status;
}

absl::StatusOr<std::vector<Tensor>> Worker::Bind(const Plan& plan, std::span<const Tensor> feeds) {
  ABSL_RETURN_IF_ERROR(host_arena_.Reserve(platform_.host(), plan.host_arena_bytes));
  if (plan.device_arena_bytes > device_arena_.bytes()) cuda_graphs_->Clear();
  ABSL_RETURN_IF_ERROR(device_arena_.Reserve(device_, plan.device_arena_bytes));
  absl::flat_hash_map<StorageId, Buffer> owned;
  for (size_t i = 0; i < feeds.size(); ++i) owned[plan.feeds[i]] = feeds[i].buffer();
  addresses_.resize(plan.storages.size());
  for (StorageId id = 0; id < std::ssize(plan.storages); ++id) {
    const Storage& storage = plan.storages[id];
    if (storage.kind == Storage::Kind::kResult) {
      ABSL_ASSIGN_OR_RETURN(owned[id], platform_.allocator().Allocate(storage.bytes, "an output"));
    }
    switch (storage.kind) {
      case Storage::Kind::kFeed:
      case Storage::Kind::kResult:
        addresses_[id] = owned[id].get();
        break;
      case Storage::Kind::kConstant:
        addresses_[id] = storage.constant.get();
        break;
      case Storage::Kind::kHostArena:
        addresses_[id] = host_arena_.data() + storage.offset;
        break;
      case Storage::Kind::kDeviceArena:
        addresses_[id] = device_arena_.data() + storage.offset;
        break;
    }
  }
  std::vector<Tensor> outputs;
  for (const auto& [type, id] : plan.outputs) {
    const Buffer& constant = plan.storages[id].constant;
    outputs.emplace_back(type, constant != nullptr ? constant : owned[id]);
  }
  return outputs;
}

absl::Status Worker::RunSteps(const Plan& plan, const Cancellation& cancellation) {
  if (!device_.info().is_host()) cuda_graphs_->Begin(plan);
  bool host_memory_busy = false;
  for (size_t begin = 0, end = 0; begin < plan.steps.size(); begin = end) {
    end = EndOfGroup(plan, begin);
    const bool on_host = plan.steps[begin].kind == Step::Kind::kHostKernel;
    if (on_host && std::exchange(host_memory_busy, false)) {
      ABSL_RETURN_IF_ERROR(device_stream_->Synchronize());
    }
    host_memory_busy |= BlocksHostKernels(plan, plan.steps[begin]);
    const auto enqueue = [&]() -> absl::Status {
      for (const Step& step : std::span(plan.steps).subspan(begin, end - begin)) {
        ABSL_RETURN_IF_ERROR(WithContext(
            Enqueue(plan, step, on_host ? *host_stream_ : *device_stream_), step.label));
      }
      return absl::OkStatus();
    };
    PausePoint("step");
    ABSL_RETURN_IF_ERROR(cancellation.Check());
    ABSL_RETURN_IF_ERROR(end - begin > 1 ? cuda_graphs_->Enqueue(begin, enqueue) : enqueue());
  }
  return absl::OkStatus();
}

absl::Status Worker::TimeSteps(const Plan& plan, const Cancellation& cancellation,
                               Floats& seconds) {
  for (const Step& step : plan.steps) {
    ABSL_RETURN_IF_ERROR(cancellation.Check());
    const absl::StatusOr<double> taken = Time(plan, step);
    ABSL_RETURN_IF_ERROR(WithContext(taken.status(), step.label));
    seconds.push_back(*taken);
  }
  return absl::OkStatus();
}

absl::Status Worker::CheckSteps(const Plan& plan, std::span<const Tensor> feeds,
                                std::span<const Tensor> outputs, const Cancellation& cancellation,
                                Floats* seconds) {
  ABSL_RETURN_IF_ERROR(CheckFreedBuffers());
  std::vector<Buffer> buffers;
  for (const Tensor& feed : feeds) buffers.push_back(feed.buffer());
  for (const Tensor& output : outputs) buffers.push_back(output.buffer());
  const StepChecker checker(plan, addresses_, host_arena_.data(), std::move(buffers));
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    ABSL_RETURN_IF_ERROR(cancellation.Check());
    const Step& step = plan.steps[index];
    double taken = 0;
    absl::Status status = checker.Check(index, [&]() -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(taken, Time(plan, step));
      return absl::OkStatus();
    });
    if (absl::IsInternal(status)) {
      status = Internal(status.message(), ", by ", step.tactic(), " on ", step.problem);
    }
    ABSL_RETURN_IF_ERROR(WithContext(status, step.label));
    if (seconds != nullptr) seconds->push_back(taken);
  }
  return absl::OkStatus();
}

absl::StatusOr<double> Worker::Time(const Plan& plan, const Step& step) {
  Stream& stream = step.kind == Step::Kind::kHostKernel ? *host_stream_ : *device_stream_;
  return stream.Time([&] { return Enqueue(plan, step, stream); });
}

absl::Status Worker::Enqueue(const Plan& plan, const Step& step, Stream& stream) {
  const auto address = [this](StorageId id) { return id == kNoStorage ? nullptr : addresses_[id]; };
  inputs_.clear();
  outputs_.clear();
  for (const StorageId id : step.inputs) inputs_.push_back(address(id));
  for (const StorageId id : step.outputs) outputs_.push_back(address(id));
  if (step.kernel != nullptr) {
    return step.kernel->Run({inputs_, outputs_, address(step.scratch), stream});
  }
  const size_t bytes = plan.storages[step.outputs[0]].bytes;
  return step.kind == Step::Kind::kUpload ? stream.Upload(inputs_[0], outputs_[0], bytes)
                                          : stream.Download(inputs_[0], outputs_[0], bytes);
}

}  // namespace opserve
