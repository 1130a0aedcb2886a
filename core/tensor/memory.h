#ifndef OPSERVE_CORE_TENSOR_MEMORY_H_
#define OPSERVE_CORE_TENSOR_MEMORY_H_

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>

#include "core/base/status.h"

namespace opserve {

// Bytes on the host or on a device, freed when the last copy of the pointer goes.
using Buffer = std::shared_ptr<std::byte>;

// Every buffer and every offset in an arena is a multiple of this.
inline constexpr size_t kAlignment = 256;

// Hands out host memory up to --max-memory. Thread-safe. Buffers may outlive it.
class HostAllocator {
 public:
  explicit HostAllocator(size_t limit_bytes) : limit_bytes_(limit_bytes) {}

  // The bytes are not cleared. `purpose`, such as "the output", is for the error.
  absl::StatusOr<Buffer> Allocate(size_t bytes, std::string_view purpose);

  // Refuses a size that could never be allocated.
  absl::Status CheckFits(size_t bytes, std::string_view purpose) const;

  // Under pressure `reclaim` is called until it returns false, having nothing left to free.
  // Set it before other threads allocate.
  void set_reclaimer(std::function<bool()> reclaim) { reclaim_ = std::move(reclaim); }

  size_t limit_bytes() const { return limit_bytes_; }
  size_t used_bytes() const { return *used_bytes_; }

 private:
  bool TryReserve(size_t bytes);
  absl::Status Refusal(size_t bytes, std::string_view purpose) const;

  const size_t limit_bytes_;
  const std::shared_ptr<std::atomic<size_t>> used_bytes_ = std::make_shared<std::atomic<size_t>>(0);
  std::function<bool()> reclaim_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_TENSOR_MEMORY_H_
