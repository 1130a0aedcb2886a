#include "core/runtime/worker.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/base/exceptions.h"

namespace opserve {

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

absl::StatusOr<std::unique_ptr<Worker>> Worker::Create(const Platform& platform, Device& device) {
  std::unique_ptr<Worker> worker(new Worker(platform, device));
  ABSL_ASSIGN_OR_RETURN(worker->host_stream_, platform.host().CreateStream());
  ABSL_ASSIGN_OR_RETURN(worker->device_stream_, device.CreateStream());
  return worker;
}

absl::StatusOr<std::vector<Tensor>> Worker::Run(const Plan& plan, std::span<const Tensor> feeds,
                                                const Cancellation& cancellation,
                                                Floats* step_seconds) {
  absl::StatusOr<std::vector<Tensor>> outputs = Bind(plan, feeds);
  absl::Status status = outputs.status();
  if (status.ok()) {
    status = CatchExceptions([&] { return RunSteps(plan, cancellation, step_seconds); });
  }
  // Queued work may still be using the buffers, even after a failure.
  status.Update(device_stream_->Synchronize());
  host_arena_.Trim(platform_.host());
  device_arena_.Trim(device_);
  if (!status.ok()) return status;
  return outputs;
}

absl::StatusOr<std::vector<Tensor>> Worker::Bind(const Plan& plan, std::span<const Tensor> feeds) {
  ABSL_RETURN_IF_ERROR(host_arena_.Reserve(platform_.host(), plan.host_arena_bytes));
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

absl::Status Worker::RunSteps(const Plan& plan, const Cancellation& cancellation,
                              Floats* step_seconds) {
  bool device_busy = false;
  for (const Step& step : plan.steps) {
    ABSL_RETURN_IF_ERROR(cancellation.Check());
    const bool on_host = step.kind == Step::Kind::kHostKernel;
    // A host kernel may read a download, or overwrite the source of an upload.
    if (std::exchange(device_busy, !on_host) && on_host) {
      ABSL_RETURN_IF_ERROR(device_stream_->Synchronize());
    }
    Stream& stream = on_host ? *host_stream_ : *device_stream_;
    const auto enqueue = [&] { return WithContext(Enqueue(plan, step, stream), step.label); };
    if (step_seconds == nullptr) {
      ABSL_RETURN_IF_ERROR(enqueue());
    } else {
      ABSL_ASSIGN_OR_RETURN(step_seconds->emplace_back(), stream.Time(enqueue));
    }
  }
  return absl::OkStatus();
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
