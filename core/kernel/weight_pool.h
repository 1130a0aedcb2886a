#ifndef OPSERVE_CORE_KERNEL_WEIGHT_POOL_H_
#define OPSERVE_CORE_KERNEL_WEIGHT_POOL_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "core/base/status.h"
#include "core/kernel/device.h"
#include "core/tensor/tensor.h"

namespace opserve {

// Lets all the compiled graphs and plans of one model share what is made from its constants:
// folded, packed and uploaded weights. A copy lives as long as one of them holds it.
//
// Copies are found by the identity of their source. A registered constant has one from the start,
// and a folded one takes it from how it was made. Only other constants are hashed, and only once.
// Thread-safe.
class WeightPool {
 public:
  void Register(const Tensor& constant);

  // Returns `bytes` of the device's memory holding `source` in `format`, calling `fill` unless
  // there is such a copy already. `fill` finishes before it returns.
  absl::StatusOr<Buffer> Get(const Tensor& source, std::string_view format, Device& device,
                             size_t bytes, absl::FunctionRef<absl::Status(void*)> fill);

  // Returns constants of the given `types`, calling `compute` unless they exist already. `recipe`
  // must say all that they depend on, apart from `sources`.
  absl::StatusOr<std::vector<Tensor>> Fold(
      std::string_view recipe, std::span<const Tensor> sources, std::span<const TensorType> types,
      absl::FunctionRef<absl::StatusOr<std::vector<Tensor>>()> compute);

  // Names a constant in the format of a copy that is also made from it, and marks it as a source.
  std::string IdentityOf(const Tensor& source);

  // Returns the constant's own bytes, for a plan that reads them in every run.
  Buffer ReadInPlace(const Tensor& constant);

  // Lets the constant count as unread even while plans read it in place, because each run reads
  // only a few of its rows.
  void MarkSparselyRead(const Tensor& constant);

  // The large constants that have been folded or packed, and that no plan reads in place. They are
  // still needed for tuning and for making other copies.
  std::vector<Buffer> UnreadSources() const;

  // The size of the folded and packed copies that exist.
  size_t bytes() const;
  // The total size of all the copies that Get has made, including those that have been freed.
  size_t bytes_made() const { return bytes_made_; }

 private:
  struct Constant {
    std::weak_ptr<std::byte> buffer;
    size_t bytes = 0;
    std::string identity;
    bool is_source = false;
    bool sparsely_read = false;
    std::weak_ptr<std::byte> readers;  // Shares the buffer that ReadInPlace has given out.
  };

  struct Copy {
    std::weak_ptr<std::byte> buffer;
    size_t bytes;
  };

  // These require `mutex_`.
  Constant* Find(const Tensor& tensor);
  void Add(const Tensor& tensor, std::string identity);
  Buffer FindCopy(const std::string& key) const;
  void SweepIfDue();

  mutable std::mutex mutex_;
  absl::flat_hash_map<const std::byte*, Constant> constants_;
  absl::flat_hash_map<std::string, Copy> copies_;
  size_t registered_ = 0;
  size_t next_sweep_ = 0;
  std::atomic<size_t> bytes_made_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_KERNEL_WEIGHT_POOL_H_
