#include "core/tensor/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "core/base/fault_points.h"
#include "core/base/heap_reserve.h"
#include "core/base/numbers.h"
#include "core/tensor/host_block.h"
#include "core/tensor/memory_checks.h"
#include "core/tensor/spill.h"

namespace opserve {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

std::byte* AllocateAligned(size_t bytes) {
  if (FaultPoint("allocate") || !RenewHeapReserve()) return nullptr;
  // The spare bytes let a vector load run past the last element.
  const size_t padded = RoundUp(bytes + 64, kAlignment);
  const bool huge = bytes >= 2 * kHugePage;
  void* data = nullptr;
  if (posix_memalign(&data, huge ? kHugePage : kAlignment, padded) != 0) return nullptr;
  // Large tensors are read with long strides, which miss the TLB on small pages.
  if (huge) madvise(data, padded, MADV_HUGEPAGE);
  return static_cast<std::byte*>(data);
}

size_t SaturatingSub(size_t bytes, size_t over) { return bytes - std::min(bytes, over); }

absl::Status OutOfMemoryError(size_t bytes, std::string_view purpose) {
  return ResourceExhausted("the machine has no ", FormatBytes(bytes), " for ", purpose,
                           "; --max-memory is above what it can give");
}

}  // namespace

void HostBlock::operator()(std::byte* /*data*/) const {
  // The heap must never get back pages that it cannot write to.
  if (spilled_bytes == 0 || Unspill(data, spilled_bytes)) std::free(data);
  *tracked_bytes -= bytes - spilled_bytes;
}

absl::StatusOr<Buffer> HostAllocator::Allocate(size_t bytes, std::string_view purpose) {
  ABSL_RETURN_IF_ERROR(Track(bytes, purpose));
  const size_t guards = ChecksMemory() ? 2 * kGuardBytes : 0;
  std::byte* const data = AllocateAligned(bytes + guards);
  Buffer buffer(data, HostBlock{tracked_bytes_, data, bytes});
  if (buffer == nullptr) return OutOfMemoryError(bytes, purpose);
  if (guards > 0) return WithGuards(std::move(buffer), bytes, purpose);
  return buffer;
}

absl::StatusOr<Reservation> HostAllocator::Reserve(size_t bytes, std::string_view purpose) {
  ABSL_RETURN_IF_ERROR(Track(bytes, purpose));
  return UntrackOnRelease(bytes);
}

Reservation HostAllocator::ReserveUnchecked(size_t bytes) {
  *tracked_bytes_ += bytes;
  return UntrackOnRelease(bytes);
}

absl::Status HostAllocator::CheckFits(size_t bytes, std::string_view purpose) const {
  return bytes <= limit_bytes_ ? absl::OkStatus() : OverLimitError(bytes, purpose);
}

void HostAllocator::set_reclaimer(Reclaimer reclaim) {
  const std::scoped_lock lock(reclaiming_);
  reclaim_ = std::move(reclaim);
}

size_t HostAllocator::free_bytes() const {
  return SaturatingSub(TrackableBytes(), tracked_bytes());
}

absl::Status HostAllocator::Track(size_t bytes, std::string_view purpose) {
  ABSL_RETURN_IF_ERROR(CheckFits(bytes, purpose));
  const auto try_track = [&] { return TryTrack(bytes); };
  if (try_track()) return absl::OkStatus();
  const std::shared_lock lock(reclaiming_);
  if (reclaim_ && reclaim_(try_track)) return absl::OkStatus();
  ++shortages_;
  return TrackableBytes() == system_limit_bytes_ ? OutOfMemoryError(bytes, purpose)
                                                 : OverLimitError(bytes, purpose);
}

bool HostAllocator::TryTrack(size_t bytes) {
  size_t tracked = *tracked_bytes_;
  while (tracked + bytes <= TrackableBytes()) {
    if (tracked_bytes_->compare_exchange_weak(tracked, tracked + bytes)) return true;
  }
  return false;
}

Reservation HostAllocator::UntrackOnRelease(size_t bytes) const {
  return {tracked_bytes_.get(), [tracked = tracked_bytes_, bytes](void*) { *tracked -= bytes; }};
}

size_t HostAllocator::TrackableBytes() const {
  return std::min<size_t>(SaturatingSub(limit_bytes_, untracked_bytes_), system_limit_bytes_);
}

absl::Status HostAllocator::OverLimitError(size_t bytes, std::string_view purpose) const {
  return ResourceExhausted(FormatBytes(bytes), " for ", purpose, " would pass the memory limit of ",
                           FormatBytes(limit_bytes_), " (--max-memory), of which ",
                           FormatBytes(used_bytes()), " is in use");
}

}  // namespace opserve
