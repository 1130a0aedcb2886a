#ifndef OPSERVE_CORE_TENSOR_HOST_BLOCK_H_
#define OPSERVE_CORE_TENSOR_HOST_BLOCK_H_

#include <atomic>
#include <cstddef>
#include <memory>

namespace opserve {

// The deleter of HostAllocator's buffers. Spill finds it through std::get_deleter.
struct HostBlock {
  void operator()(std::byte* /*data*/) const;

  std::shared_ptr<std::atomic<size_t>> tracked_bytes;  // The allocator's total.
  std::byte* data;
  size_t bytes;
  // How many of the bytes are in a file. They start at the first page boundary, and are not
  // tracked.
  size_t spilled_bytes = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_TENSOR_HOST_BLOCK_H_
