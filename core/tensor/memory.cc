#include "core/tensor/memory.h"

#include <sys/mman.h>

#include <cstdlib>
#include <utility>

#include "core/base/fault_points.h"
#include "core/base/heap_reserve.h"
#include "core/base/numbers.h"
#include "core/tensor/memory_checks.h"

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

}  // namespace

absl::StatusOr<Buffer> HostAllocator::Allocate(size_t bytes, std::string_view purpose) {
  ABSL_RETURN_IF_ERROR(CheckFits(bytes, purpose));
  while (!TryReserve(bytes)) {
    if (!reclaim_ || !reclaim_()) return Refusal(bytes, purpose);
  }
  const size_t guards = ChecksMemory() ? 2 * kGuardBytes : 0;
  Buffer buffer(AllocateAligned(bytes + guards), [used = used_bytes_, bytes](std::byte* data) {
    std::free(data);
    *used -= bytes;
  });
  if (buffer == nullptr) {
    return ResourceExhausted("the machine has no ", FormatBytes(bytes), " for ", purpose,
                             "; --max-memory is above what it can give");
  }
  if (guards > 0) return WithGuards(std::move(buffer), bytes, purpose);
  return buffer;
}

absl::Status HostAllocator::CheckFits(size_t bytes, std::string_view purpose) const {
  return bytes <= limit_bytes_ ? absl::OkStatus() : Refusal(bytes, purpose);
}

bool HostAllocator::TryReserve(size_t bytes) {
  size_t used = *used_bytes_;
  while (bytes <= limit_bytes_ - used) {
    if (used_bytes_->compare_exchange_weak(used, used + bytes)) return true;
  }
  return false;
}

absl::Status HostAllocator::Refusal(size_t bytes, std::string_view purpose) const {
  return ResourceExhausted(FormatBytes(bytes), " for ", purpose, " would pass the memory limit of ",
                           FormatBytes(limit_bytes_), " (--max-memory), of which ",
                           FormatBytes(used_bytes()), " is in use");
}

}  // namespace opserve
