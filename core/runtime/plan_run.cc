#include "core/runtime/plan_run.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/base/fault_points.h"
#include "core/runtime/cuda_graph_cache.h"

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

absl::Status PlanRun::Start(std::span<const Tensor> feeds) {
  absl::flat_hash_map<StorageId, Buffer> owned;
  for (size_t i = 0; i < feeds.size(); ++i) owned[plan_.feeds[i]] = feeds[i].buffer();
  addresses_.resize(plan_.storages.size());
  for (StorageId id = 0; id < std::ssize(plan_.storages); ++id) {
    const Storage& storage = plan_.storages[id];
    if (storage.kind == Storage::Kind::kResult) {
      ABSL_ASSIGN_OR_RETURN(owned[id], resources_.allocator.Allocate(storage.bytes, "an output"));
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
  for (const Tensor& feed : feeds) buffers.push_back(feed.buffer());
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
  // Few ops have more operands, so a step allocates nothing.
  absl::InlinedVector<const void*, 16> inputs;
  absl::InlinedVector<void*, 16> outputs;
  for (const StorageId id : step.inputs) inputs.push_back(address(id));
  for (const StorageId id : step.outputs) outputs.push_back(address(id));
  Stream& stream = StreamOf(step);
  if (step.kernel != nullptr)
    return step.kernel->Run({inputs, outputs, address(step.scratch), stream});
  const size_t bytes = plan_.storages[step.outputs[0]].bytes;
  return step.kind == Step::Kind::kUpload ? stream.Upload(inputs[0], outputs[0], bytes)
                                          : stream.Download(inputs[0], outputs[0], bytes);
}

}  // namespace opserve
