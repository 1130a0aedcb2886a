#include "core/kernel/weight_pool.h"

#include <algorithm>
#include <utility>

#include "core/base/hash.h"

namespace opserve {
namespace {

constexpr size_t kLargeBytes = 512 << 10;

}  // namespace

void WeightPool::Register(const Tensor& constant) {
  const std::scoped_lock lock(mutex_);
  if (Find(constant) == nullptr) Add(constant, absl::StrCat("#", registered_++));
}

absl::StatusOr<Buffer> WeightPool::Get(const Tensor& source, std::string_view format,
                                       Device& device, size_t bytes,
                                       absl::FunctionRef<absl::Status(void*)> fill) {
  const std::string key = absl::StrCat(IdentityOf(source), device.info().name(), format);
  std::unique_lock lock(mutex_);
  if (Buffer existing = FindCopy(key)) return existing;
  // Pack without the lock, so that a request never waits for the background tuner. At worst, two
  // threads make the same copy and one discards it.
  lock.unlock();
  ABSL_ASSIGN_OR_RETURN(Buffer copy, device.Allocate(bytes, "weights"));
  ABSL_RETURN_IF_ERROR(fill(copy.get()));
  lock.lock();
  if (Buffer existing = FindCopy(key)) return existing;
  SweepIfDue();
  copies_[key] = {copy, bytes};
  bytes_made_ += bytes;
  return copy;
}

absl::StatusOr<std::vector<Tensor>> WeightPool::Fold(
    std::string_view recipe, std::span<const Tensor> sources, std::span<const TensorType> types,
    absl::FunctionRef<absl::StatusOr<std::vector<Tensor>>()> compute) {
  std::string description(recipe);
  for (const Tensor& source : sources) absl::StrAppend(&description, " ", IdentityOf(source));
  const std::string digest = ContentDigest(description);
  const auto identity = [&](size_t result) { return absl::StrCat(digest, "/", result); };
  std::unique_lock lock(mutex_);
  std::vector<Tensor> results;
  for (const TensorType& type : types)
    results.emplace_back(type, FindCopy(identity(results.size())));
  if (std::ranges::all_of(results, &Tensor::operator bool)) return results;
  lock.unlock();
  ABSL_ASSIGN_OR_RETURN(results, compute());
  lock.lock();
  for (size_t i = 0; i < results.size(); ++i) {
    Add(results[i], identity(i));
    copies_[identity(i)] = {results[i].buffer(), types[i].bytes()};
  }
  return results;
}

Buffer WeightPool::ReadInPlace(const Tensor& constant) {
  if (constant.type().bytes() < kLargeBytes) return constant.buffer();
  const std::scoped_lock lock(mutex_);
  Constant* const known = Find(constant);
  if (known == nullptr) return constant.buffer();
  Buffer shared = known->readers.lock();
  if (shared == nullptr) {
    // The deleter outlives its call while `readers` refers to it, so it must drop the buffer
    // itself.
    shared = {constant.data(), [held = constant.buffer()](std::byte*) mutable { held.reset(); }};
    known->readers = shared;
  }
  return shared;
}

void WeightPool::MarkSparselyRead(const Tensor& constant) {
  const std::scoped_lock lock(mutex_);
  if (Constant* const known = Find(constant)) known->sparsely_read = true;
}

std::vector<Buffer> WeightPool::UnreadSources() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Buffer> sources;
  for (const auto& [data, constant] : constants_) {
    const bool unread =
        constant.sparsely_read || (constant.is_source && constant.readers.expired());
    if (!unread || constant.bytes < kLargeBytes) continue;
    if (Buffer buffer = constant.buffer.lock()) sources.push_back(std::move(buffer));
  }
  return sources;
}

size_t WeightPool::bytes() const {
  const std::scoped_lock lock(mutex_);
  size_t total = 0;
  for (const auto& [key, copy] : copies_) total += copy.buffer.expired() ? 0 : copy.bytes;
  return total;
}

WeightPool::Constant* WeightPool::Find(const Tensor& tensor) {
  const auto found = constants_.find(tensor.data());
  if (found == constants_.end()) return nullptr;
  // Once a buffer has been freed, its address may belong to another.
  Constant& known = found->second;
  return known.buffer.expired() || known.bytes != tensor.type().bytes() ? nullptr : &known;
}

void WeightPool::Add(const Tensor& tensor, std::string identity) {
  SweepIfDue();
  constants_[tensor.data()] = {tensor.buffer(), tensor.type().bytes(), std::move(identity)};
}

Buffer WeightPool::FindCopy(const std::string& key) const {
  const auto found = copies_.find(key);
  return found == copies_.end() ? nullptr : found->second.buffer.lock();
}

void WeightPool::SweepIfDue() {
  if (constants_.size() + copies_.size() < next_sweep_) return;
  absl::erase_if(constants_, [](const auto& entry) { return entry.second.buffer.expired(); });
  absl::erase_if(copies_, [](const auto& entry) { return entry.second.buffer.expired(); });
  next_sweep_ = 2 * (constants_.size() + copies_.size()) + 64;
}

std::string WeightPool::IdentityOf(const Tensor& source) {
  std::unique_lock lock(mutex_);
  if (Find(source) == nullptr) {
    lock.unlock();
    std::string digest = ContentDigest(source.bytes());
    lock.lock();
    Add(source, std::move(digest));
  }
  Constant& known = constants_.at(source.data());
  known.is_source = true;
  return known.identity + ToString(source.type());
}

}  // namespace opserve
