#ifndef OPSERVE_CORE_TENSOR_MEMORY_H_
#define OPSERVE_CORE_TENSOR_MEMORY_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <shared_mutex>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"

namespace opserve {

// Bytes on the host or on a device, freed when the last copy of the pointer is destroyed.
using Buffer = std::shared_ptr<std::byte>;

// Counts memory that is allocated elsewhere toward --max-memory, until the last copy is destroyed.
using Reservation = std::shared_ptr<void>;

// Every buffer and every offset in an arena is a multiple of this.
inline constexpr size_t kAlignment = 256;

// Hands out host memory up to --max-memory. Thread-safe. Buffers and reservations may outlive it.
class HostAllocator {
 public:
  // Frees memory, or waits for it, until `try_again` succeeds. Returns whether it did.
  using Reclaimer = std::function<bool(absl::FunctionRef<bool()> try_again)>;

  explicit HostAllocator(size_t limit_bytes) : limit_bytes_(limit_bytes) {}

  // The bytes are not cleared. `purpose`, such as "the output", is for the error.
  absl::StatusOr<Buffer> Allocate(size_t bytes, std::string_view purpose);

  absl::StatusOr<Reservation> Reserve(size_t bytes, std::string_view purpose);

  // Counts memory that is already allocated. It cannot fail, and may exceed the limit.
  Reservation ReserveUnchecked(size_t bytes);

  // Refuses a size that could never be allocated.
  absl::Status CheckFits(size_t bytes, std::string_view purpose) const;

  // `reclaim` is called when an allocation does not fit. This function blocks until running calls
  // of the previous reclaimer have returned.
  void set_reclaimer(Reclaimer reclaim);

  // Sets how much the process holds outside buffers and reservations. That counts toward the limit.
  void set_untracked_bytes(size_t bytes) { untracked_bytes_ = bytes; }

  // Caps the total of buffers and reservations, for when the system allows less than the limit.
  void set_system_limit_bytes(size_t bytes) { system_limit_bytes_ = bytes; }

  size_t limit_bytes() const { return limit_bytes_; }
  size_t tracked_bytes() const { return *tracked_bytes_; }
  size_t untracked_bytes() const { return untracked_bytes_; }
  size_t used_bytes() const { return tracked_bytes() + untracked_bytes(); }
  size_t free_bytes() const;
  // How often an allocation has failed for lack of free memory.
  uint64_t shortages() const { return shortages_; }

 private:
  absl::Status Track(size_t bytes, std::string_view purpose);
  bool TryTrack(size_t bytes);
  Reservation UntrackOnRelease(size_t bytes) const;
  size_t TrackableBytes() const;
  absl::Status OverLimitError(size_t bytes, std::string_view purpose) const;

  const size_t limit_bytes_;
  const std::shared_ptr<std::atomic<size_t>> tracked_bytes_ =
      std::make_shared<std::atomic<size_t>>(0);
  Reclaimer reclaim_;
  std::atomic<size_t> untracked_bytes_ = 0;
  std::atomic<size_t> system_limit_bytes_ = std::numeric_limits<size_t>::max();
  std::atomic<uint64_t> shortages_ = 0;
  std::shared_mutex reclaiming_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_TENSOR_MEMORY_H_
