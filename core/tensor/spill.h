#ifndef OPSERVE_CORE_TENSOR_SPILL_H_
#define OPSERVE_CORE_TENSOR_SPILL_H_

#include <cstddef>
#include <filesystem>
#include <span>

#include "core/base/status.h"
#include "core/tensor/memory.h"

namespace opserve {

// Frees the memory of buffers that are seldom read and never written, by moving their bytes to a
// file in `folder`. The file has no name, and disappears with the buffers. It is mapped at the
// buffers' own addresses, so any thread can go on reading them at any time. For a buffer that has
// been spilled before, this frees the pages that have been read since.
//
// After an error, the buffers that were not moved are as they were. Only one thread may call it.
absl::Status Spill(std::span<const Buffer> buffers, const std::filesystem::path& folder);

// The total size of the spilled buffers that exist.
size_t SpilledBytes();

// Gives a spilled range ordinary memory again, before it is freed. Returns false if that fails.
bool Unspill(std::byte* data, size_t spilled_bytes);

}  // namespace opserve

#endif  // OPSERVE_CORE_TENSOR_SPILL_H_
