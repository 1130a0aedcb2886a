#ifndef OPSERVE_CORE_RUNTIME_STATE_MEMORY_H_
#define OPSERVE_CORE_RUNTIME_STATE_MEMORY_H_

#include "core/kernel/device.h"
#include "core/tensor/tensor.h"

// The memory of a sequence's state. It may have room behind its elements, and it may be a device's.
// Both facts travel with the tensor's buffer, so they reach the plans of branches and loops too.
//
// Appending writes only behind the old elements. So the old tensor stays whole, and a step that
// fails has changed nothing.

namespace opserve {

// Marks a tensor of the host as state. It has no room yet.
Tensor AsState(const Tensor& tensor);

bool IsState(const Tensor& tensor);

// Whether the tensor is state in an accelerator's memory, which the host must not read.
bool IsOnDevice(const Tensor& tensor);

// All the bytes of a state's memory.
size_t CapacityOf(const Tensor& state);

// Returns the state's own buffer, grown to `bytes`. Returns null if it has no room, or if something
// has been appended to it already. Thread-safe.
Buffer TryToExtend(const Tensor& state, size_t bytes);

// With `grows`, it leaves room for appending.
absl::StatusOr<Buffer> AllocateState(Device& device, size_t bytes, bool grows);

// Returns the tensor in the host's memory. `stream` is one of its device's.
absl::StatusOr<Tensor> ToHost(const Tensor& tensor, Stream& stream, HostAllocator& allocator);

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_STATE_MEMORY_H_
