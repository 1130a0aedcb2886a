#include "core/runtime/worker.h"

#include <utility>

#include "core/base/exceptions.h"
#include "core/runtime/cuda_graph_cache.h"

namespace opserve {
namespace {

// UNAVAILABLE tells a client that another replica may do better.
absl::Status CheckHealth(const Device& device) {
  const absl::Status health = device.Health();
  if (health.ok()) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("device ", device.info().name(), " is lost: ", health.message()));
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

void Worker::AttachThread() {
  platform_.host().AttachThread();
  if (!device_.info().is_host()) device_.AttachThread();
}

absl::StatusOr<std::vector<Tensor>> Worker::Run(const Plan& plan, const PlanInputs& inputs,
                                                PlanRun::BetweenSteps between,
                                                Floats* step_seconds) {
  const bool on_host = device_.info().is_host();
  std::vector<Tensor> outputs;
  absl::Status status = CatchExceptions([&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const PlanRun::Resources resources,
                          Begin(plan.host_arena_bytes, plan.device_arena_bytes));
    PlanRun run(plan, resources);
    ABSL_RETURN_IF_ERROR(run.Start(inputs));
    const auto attempt = [&](Floats* seconds) {
      absl::Status ran = CatchExceptions([&] {
        if (seconds != nullptr) return run.TimeSteps(between, *seconds);
        if (!on_host) cuda_graphs_->Begin(plan);
        return run.RunUntil(plan.steps.size(), between, on_host ? nullptr : cuda_graphs_.get());
      });
      // Queued work may still be using the buffers, even after a failure.
      ran.Update(device_stream_->Synchronize());
      return ran;
    };
    absl::Status ran = attempt(step_seconds);
    // A device reports bad data asynchronously. Run again step by step to find the op, so that the
    // error names it as it would on the CPU.
    if ((absl::IsOutOfRange(ran) || absl::IsInvalidArgument(ran)) && !on_host &&
        step_seconds == nullptr) {
      Floats unused;
      if (absl::Status located = attempt(&unused); !located.ok()) ran = std::move(located);
    }
    outputs = run.TakeOutputs();
    return ran;
  });
  TrimArenas();
  if (status.ok()) return outputs;
  ABSL_RETURN_IF_ERROR(CheckHealth(device_));
  return status;
}

bool Worker::has_replayed() const { return cuda_graphs_->has_replayed(); }

absl::StatusOr<PlanRun::Resources> Worker::Begin(size_t host_bytes, size_t device_bytes) {
  ABSL_RETURN_IF_ERROR(CheckHealth(device_));
  ABSL_RETURN_IF_ERROR(host_arena_.Reserve(platform_.host(), host_bytes));
  if (device_bytes > device_arena_.bytes()) cuda_graphs_->Clear();
  ABSL_RETURN_IF_ERROR(device_arena_.Reserve(device_, device_bytes));
  return PlanRun::Resources{platform_.host(),    device_,         platform_.allocator(),
                            *host_stream_,       *device_stream_, host_arena_.data(),
                            device_arena_.data()};
}

absl::StatusOr<std::byte*> Worker::Block(size_t index, size_t bytes) {
  if (index >= blocks_.size()) blocks_.resize(index + 1);
  Arena& block = blocks_[index];
  if (bytes > block.bytes()) {
    // Queued work may still be using the old memory.
    ABSL_RETURN_IF_ERROR(device_stream_->Synchronize());
    ABSL_RETURN_IF_ERROR(block.Reserve(device_, bytes));
  }
  return block.data();
}

absl::Status Worker::End() {
  absl::Status status = device_stream_->Synchronize();
  TrimArenas();
  return status;
}

void Worker::TrimArenas() {
  host_arena_.Trim(platform_.host());
  device_arena_.Trim(device_);
  for (Arena& block : blocks_) block.Trim(device_);
}

size_t Worker::host_arena_bytes() const {
  size_t bytes = host_arena_.bytes();
  for (const Arena& block : blocks_) bytes += device_.info().is_host() ? block.bytes() : 0;
  return bytes;
}

void Worker::FreeHostArena() {
  host_arena_ = {};
  if (device_.info().is_host()) blocks_.clear();
}

}  // namespace opserve
