#include "core/backends/cuda/device/staging.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/backends/cuda/errors.h"
#include "core/kernel/thread_pool.h"

namespace opserve::cuda {
namespace {

// Copies on several threads, because one core is slower than the bus.
void CopyOnHost(std::byte* to, const std::byte* from, size_t bytes) {
  constexpr int kThreads = 4;
  if (bytes < Staging::kSlotBytes / 2) {
    std::memcpy(to, from, bytes);
    return;
  }
  auto copy_part = [=](int part) {
    const size_t start = bytes * part / kThreads;
    std::memcpy(to + start, from + start, bytes * (part + 1) / kThreads - start);
  };
  RunOnThreads(kThreads, copy_part);
}

}  // namespace

absl::StatusOr<Staging> Staging::Create(cudaStream_t stream) {
  Staging staging;
  staging.stream_ = stream;
  ABSL_ASSIGN_OR_RETURN(staging.memory_, AllocatePinned(kSlots * kSlotBytes));
  auto* buffer = static_cast<std::byte*>(staging.memory_.get());
  for (Slot& slot : staging.slots_) {
    slot.buffer = std::exchange(buffer, buffer + kSlotBytes);
    ABSL_ASSIGN_OR_RETURN(slot.copied, CreateEvent(cudaEventDisableTiming));
  }
  return staging;
}

absl::Status Staging::Drain(Slot& slot) {
  std::byte* const target = std::exchange(slot.target, nullptr);
  ABSL_RETURN_IF_ERROR(Check(cudaEventSynchronize(slot.copied.get()), "waiting for a copy"));
  if (target != nullptr) CopyOnHost(target, slot.buffer, slot.bytes);
  return absl::OkStatus();
}

absl::StatusOr<Staging::Slot*> Staging::NextSlot() {
  Slot& slot = slots_[std::exchange(oldest_, (oldest_ + 1) % kSlots)];
  ABSL_RETURN_IF_ERROR(Drain(slot));
  return &slot;
}

absl::Status Staging::Copy(Slot& slot, void* to, const void* from, size_t bytes,
                           cudaMemcpyKind kind) {
  ABSL_RETURN_IF_ERROR(Check(cudaMemcpyAsync(to, from, bytes, kind, stream_), "copying"));
  return Check(cudaEventRecord(slot.copied.get(), stream_), "copying");
}

absl::Status Staging::Upload(const std::byte* host, std::byte* device, size_t bytes) {
  // An earlier download may be meant to fill `host`.
  ABSL_RETURN_IF_ERROR(Finish());
  for (size_t start = 0; start < bytes; start += kSlotBytes) {
    const size_t count = std::min(kSlotBytes, bytes - start);
    ABSL_ASSIGN_OR_RETURN(Slot* const slot, NextSlot());
    CopyOnHost(slot->buffer, host + start, count);
    ABSL_RETURN_IF_ERROR(Copy(*slot, device + start, slot->buffer, count, cudaMemcpyHostToDevice));
  }
  return absl::OkStatus();
}

absl::Status Staging::Download(const std::byte* device, std::byte* host, size_t bytes) {
  for (size_t start = 0; start < bytes; start += kSlotBytes) {
    const size_t count = std::min(kSlotBytes, bytes - start);
    ABSL_ASSIGN_OR_RETURN(Slot* const slot, NextSlot());
    ABSL_RETURN_IF_ERROR(Copy(*slot, slot->buffer, device + start, count, cudaMemcpyDeviceToHost));
    slot->target = host + start;
    slot->bytes = count;
  }
  return absl::OkStatus();
}

absl::Status Staging::Finish() {
  absl::Status status;
  for (size_t age = 0; age < kSlots; ++age) {
    Slot& slot = slots_[(oldest_ + age) % kSlots];
    if (slot.target != nullptr) status.Update(Drain(slot));
  }
  return status;
}

}  // namespace opserve::cuda
