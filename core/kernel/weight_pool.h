#ifndef OPSERVE_CORE_KERNEL_WEIGHT_POOL_H_
#define OPSERVE_CORE_KERNEL_WEIGHT_POOL_H_

#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "core/base/status.h"
#include "core/kernel/device.h"
#include "core/tensor/tensor.h"

namespace opserve {

// Lets the plans of one model share their packed and uploaded constants. A copy lives as long as a
// plan holds it. Thread-safe.
class WeightPool {
 public:
  // Returns `bytes` of the device's memory holding `source` in `format`, calling `fill` unless
  // there is such a copy already. `fill` finishes before it returns.
  absl::StatusOr<Buffer> Get(const Tensor& source, std::string_view format, Device& device,
                             size_t bytes, absl::FunctionRef<absl::Status(void*)> fill);

  // The total size of all copies made so far, including those that have been freed.
  size_t bytes_made() const;

 private:
  mutable std::mutex mutex_;
  absl::flat_hash_map<std::string, std::weak_ptr<std::byte>> copies_;
  size_t next_sweep_ = 0;
  size_t bytes_made_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_KERNEL_WEIGHT_POOL_H_
