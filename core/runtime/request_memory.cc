#include "core/runtime/request_memory.h"

#include "core/base/limits.h"
#include "core/compiler/plan.h"
#include "core/runtime/state_memory.h"

namespace opserve {
namespace {

struct Tracker {
  void operator()(std::byte* /*data*/) {
    buffer.reset();
    *held_bytes -= bytes;
  }

  Buffer buffer;
  std::shared_ptr<std::atomic<size_t>> held_bytes;
  size_t bytes;
};

}  // namespace

RequestMemory::RequestMemory(size_t fed_bytes) {
  if (GetLimits().request_bytes > 0) held_bytes_ = std::make_shared<std::atomic<size_t>>(fed_bytes);
}

absl::Status RequestMemory::CheckRoomFor(const Plan& plan) const {
  if (held_bytes_ == nullptr) return absl::OkStatus();
  return CheckRequestMemory(*held_bytes_ + plan.host_arena_bytes + plan.device_arena_bytes +
                            plan.result_bytes);
}

absl::Status RequestMemory::Track(Tensor& tensor) const {
  if (held_bytes_ == nullptr || IsState(tensor) ||
      std::get_deleter<Tracker>(tensor.buffer()) != nullptr) {
    return absl::OkStatus();
  }
  const size_t bytes = tensor.type().bytes();
  const size_t held = *held_bytes_ += bytes;
  tensor = {tensor.type(), Buffer(tensor.data(), Tracker{tensor.buffer(), held_bytes_, bytes})};
  return CheckRequestMemory(held);
}

}  // namespace opserve
