#include "core/kernel/weight_pool.h"

#include "core/base/hash.h"

namespace opserve {

absl::StatusOr<Buffer> WeightPool::Get(const Tensor& source, std::string_view format,
                                       Device& device, size_t bytes,
                                       absl::FunctionRef<absl::Status(void*)> fill) {
  // The key is a digest of the content, because each plan folds its own copy of the same weights.
  const std::string key = absl::StrCat(ContentDigest(source.bytes()), ToString(source.type()),
                                       device.info().name(), format);
  std::unique_lock lock(mutex_);
  if (Buffer existing = copies_[key].lock()) return existing;
  // Pack without the lock, so that a request never waits for the background tuner. At worst, two
  // threads make the same copy and one discards it.
  lock.unlock();
  ABSL_ASSIGN_OR_RETURN(Buffer copy, device.Allocate(bytes, "weights"));
  ABSL_RETURN_IF_ERROR(fill(copy.get()));
  lock.lock();
  if (copies_.size() >= next_sweep_) {
    absl::erase_if(copies_, [](const auto& entry) { return entry.second.expired(); });
    next_sweep_ = 2 * copies_.size() + 64;
  }
  std::weak_ptr<std::byte>& shared = copies_[key];
  if (Buffer existing = shared.lock()) return existing;
  shared = copy;
  bytes_made_ += bytes;
  return copy;
}

size_t WeightPool::bytes_made() const {
  const std::scoped_lock lock(mutex_);
  return bytes_made_;
}

}  // namespace opserve
