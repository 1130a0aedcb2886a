#include "core/runtime/state_memory.h"

#include <atomic>
#include <memory>
#include <utility>

namespace opserve {
namespace {

constexpr std::string_view kPurpose = "a sequence's state";

// The deleter of a state's buffer.
struct StateBlock {
  void operator()(std::byte* /*data*/) { memory.reset(); }

  Buffer memory;
  size_t capacity;
  bool on_device;
  std::shared_ptr<std::atomic<size_t>> used;  // Bytes that some tensor holds, or once held.
};

Buffer Mark(Buffer memory, size_t bytes, size_t capacity, bool on_device) {
  std::byte* const data = memory.get();
  return {data, StateBlock{std::move(memory), capacity, on_device,
                           std::make_shared<std::atomic<size_t>>(bytes)}};
}

StateBlock* BlockOf(const Tensor& tensor) { return std::get_deleter<StateBlock>(tensor.buffer()); }

}  // namespace

Tensor AsState(const Tensor& tensor) {
  if (IsState(tensor)) return tensor;
  const size_t bytes = tensor.type().bytes();
  return {tensor.type(), Mark(tensor.buffer(), bytes, bytes, /*on_device=*/false)};
}

bool IsState(const Tensor& tensor) { return BlockOf(tensor) != nullptr; }

bool IsOnDevice(const Tensor& tensor) { return IsState(tensor) && BlockOf(tensor)->on_device; }

size_t CapacityOf(const Tensor& state) { return BlockOf(state)->capacity; }

Buffer TryToExtend(const Tensor& state, size_t bytes) {
  const StateBlock* const block = BlockOf(state);
  size_t used = state.type().bytes();
  const bool extended = block != nullptr && bytes <= block->capacity &&
                        block->used->compare_exchange_strong(used, bytes);
  return extended ? state.buffer() : nullptr;
}

absl::StatusOr<Buffer> AllocateState(Device& device, size_t bytes, bool grows) {
  // Growing by half at a time copies each byte about twice in all.
  const size_t capacity = bytes + (grows ? bytes / 2 : 0);
  ABSL_ASSIGN_OR_RETURN(Buffer memory, device.Allocate(capacity, kPurpose));
  return Mark(std::move(memory), bytes, capacity, !device.info().is_host());
}

absl::StatusOr<Tensor> ToHost(const Tensor& tensor, Stream& stream, HostAllocator& allocator) {
  if (!IsOnDevice(tensor)) return tensor;
  ABSL_ASSIGN_OR_RETURN(Tensor copy, Tensor::Allocate(tensor.type(), allocator, kPurpose));
  absl::Status status = stream.Download(tensor.data(), copy.data(), tensor.type().bytes());
  status.Update(stream.Synchronize());
  ABSL_RETURN_IF_ERROR(status);
  return copy;
}

}  // namespace opserve
