#include "core/runtime/plan_run.h"

#include <algorithm>
#include <utility>

#include "core/base/fault_points.h"
#include "core/runtime/cuda_graph_cache.h"
#include "core/runtime/state_memory.h"

namespace opserve {
namespace {

// Consecutive device kernels form a group that is queued together. Any other step is its own group.
size_t EndOfGroup(const Plan& plan, size_t begin, size_t limit) {
  size_t end = begin;
  while (end < limit && plan.steps[end].kind == Step::Kind::kDeviceKernel) ++end;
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

absl::Status PlanRun::PlaceFeeds(std::span<const Tensor> feeds) {
  for (size_t i = 0; i < feeds.size(); ++i) {
    const StorageId id = plan_.feeds[i];
    Tensor& feed = feeds_[id] = feeds[i];
    if (!IsOnDevice(feed)) continue;
    const bool is_output = std::ranges::count(plan_.outputs, id, &Plan::Output::storage) > 0;
    if (plan_.storages[id].used_on_host || is_output) {
      ABSL_ASSIGN_OR_RETURN(feed, ToHost(feed, resources_.device_stream, resources_.allocator));
    } else {
      on_device_[id] = 0;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Buffer> PlanRun::AllocateResult(StorageId id, bool is_kept) {
  const Storage& storage = plan_.storages[id];
  const Tensor* const prefix = storage.prefix == kNoStorage ? nullptr : &feeds_.at(storage.prefix);
  // The checks fill each output before its step, which would destroy the old state.
  const bool grows = prefix != nullptr && IsState(*prefix) && !ChecksMemory();
  const bool stays =
      is_kept && !storage.used_on_host && !resources_.device.info().is_host() && !ChecksMemory();
  if (!grows && !stays) return resources_.allocator.Allocate(storage.bytes, "an output");
  Buffer extended =
      grows && IsOnDevice(*prefix) == stays ? TryToExtend(*prefix, storage.bytes) : nullptr;
  if (stays) on_device_[id] = extended != nullptr ? prefix->type().bytes() : 0;
  if (extended != nullptr) return extended;
  return AllocateState(stays ? resources_.device : resources_.host, storage.bytes, grows);
}

absl::Status PlanRun::Start(const PlanInputs& inputs) {
  ABSL_RETURN_IF_ERROR(PlaceFeeds(inputs.feeds));
  absl::flat_hash_map<StorageId, Buffer> owned;
  for (const auto& [id, feed] : feeds_) owned[id] = feed.buffer();
  // Several outputs may be one storage, which stays on the device only if they all do.
  absl::flat_hash_map<StorageId, int> wanted_on_host;
  for (const Plan::Output& output : plan_.outputs) ++wanted_on_host[output.storage];
  for (const size_t output : inputs.kept_outputs) --wanted_on_host[plan_.outputs[output].storage];
  addresses_.resize(plan_.storages.size());
  for (StorageId id = 0; id < std::ssize(plan_.storages); ++id) {
    const Storage& storage = plan_.storages[id];
    if (storage.kind == Storage::Kind::kResult) {
      ABSL_ASSIGN_OR_RETURN(owned[id], AllocateResult(id, wanted_on_host[id] == 0));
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
        addresses_[id] = resources_.host_arena + storage.offset;
        break;
      case Storage::Kind::kDeviceArena:
        addresses_[id] = resources_.device_arena + storage.offset;
        break;
    }
  }
  for (const auto& [type, id] : plan_.outputs) {
    const Buffer& constant = plan_.storages[id].constant;
    outputs_.emplace_back(type, constant != nullptr ? constant : owned[id]);
  }
  if (!ChecksMemory()) return absl::OkStatus();
  std::vector<Buffer> buffers;
  for (const Tensor& feed : inputs.feeds) buffers.push_back(feed.buffer());
  for (const Tensor& output : outputs_) buffers.push_back(output.buffer());
  checker_.emplace(plan_, addresses_, resources_.host_arena, std::move(buffers));
  return CheckFreedBuffers();
}

absl::Status PlanRun::RunUntil(size_t end, BetweenSteps between, CudaGraphCache* graphs) {
  while (checker_ && next_step_ < end) {
    PausePoint("step");
    ABSL_RETURN_IF_ERROR(between());
    ABSL_RETURN_IF_ERROR(TimeNextStep().status());
  }
  while (next_step_ < end) {
    const size_t begin = std::exchange(next_step_, EndOfGroup(plan_, next_step_, end));
    const Step& first = plan_.steps[begin];
    if (first.kind == Step::Kind::kHostKernel && std::exchange(host_memory_busy_, false)) {
      ABSL_RETURN_IF_ERROR(resources_.device_stream.Synchronize());
    }
    host_memory_busy_ |= BlocksHostKernels(plan_, first);
    const auto enqueue = [&]() -> absl::Status {
      for (const Step& step : std::span(plan_.steps).subspan(begin, next_step_ - begin)) {
        ABSL_RETURN_IF_ERROR(WithContext(Enqueue(step), step.label));
      }
      return absl::OkStatus();
    };
    PausePoint("step");
    ABSL_RETURN_IF_ERROR(between());
    const bool is_group = graphs != nullptr && next_step_ - begin > 1;
    ABSL_RETURN_IF_ERROR(is_group ? graphs->Enqueue(begin, enqueue) : enqueue());
  }
  return absl::OkStatus();
}

absl::Status PlanRun::TimeSteps(BetweenSteps between, Floats& seconds) {
  for (next_step_ = 0; next_step_ < plan_.steps.size();) {
    ABSL_RETURN_IF_ERROR(between());
    ABSL_ASSIGN_OR_RETURN(seconds.emplace_back(), TimeNextStep());
  }
  return absl::OkStatus();
}

absl::Status PlanRun::ReplaceStep(absl::FunctionRef<absl::Status()> write_outputs) {
  const size_t index = next_step_++;
  return WithContext(checker_ ? checker_->Check(index, write_outputs) : write_outputs(),
                     plan_.steps[index].label);
}

absl::StatusOr<double> PlanRun::TimeNextStep() {
  const size_t index = next_step_++;
  const Step& step = plan_.steps[index];
  double seconds = 0;
  const auto time = [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(seconds, StreamOf(step).Time([&] { return Enqueue(step); }));
    return absl::OkStatus();
  };
  absl::Status status = checker_ ? checker_->Check(index, time) : time();
  if (checker_ && absl::IsInternal(status)) {
    status = Internal(status.message(), ", by ", step.tactic(), " on ", step.problem);
  }
  ABSL_RETURN_IF_ERROR(WithContext(status, step.label));
  return seconds;
}

Stream& PlanRun::StreamOf(const Step& step) const {
  return step.kind == Step::Kind::kHostKernel ? resources_.host_stream : resources_.device_stream;
}

absl::Status PlanRun::Enqueue(const Step& step) {
  if (step.kernel == nullptr) return Transfer(step);
  // Few ops have more operands, so a step allocates nothing.
  absl::InlinedVector<const void*, 16> inputs;
  absl::InlinedVector<void*, 16> outputs;
  for (const StorageId id : step.inputs) inputs.push_back(address(id));
  for (const StorageId id : step.outputs) outputs.push_back(address(id));
  return step.kernel->Run({inputs, outputs, address(step.scratch), StreamOf(step)});
}

// State that stays on the device is copied to and from the arena, so that recorded kernels keep
// their addresses.
absl::Status PlanRun::Transfer(const Step& step) {
  Stream& stream = resources_.device_stream;
  const bool uploads = step.kind == Step::Kind::kUpload;
  const std::byte* const from = address(step.inputs[0]);
  std::byte* const to = address(step.outputs[0]);
  const size_t bytes = plan_.storages[step.outputs[0]].bytes;
  if (const auto state = on_device_.find(uploads ? step.inputs[0] : step.outputs[0]);
      state != on_device_.end()) {
    const size_t present = state->second;
    return stream.Copy(from + present, to + present, bytes - present);
  }
  return uploads ? stream.Upload(from, to, bytes) : stream.Download(from, to, bytes);
}

}  // namespace opserve
