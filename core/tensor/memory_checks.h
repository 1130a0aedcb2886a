#ifndef OPSERVE_CORE_TENSOR_MEMORY_CHECKS_H_
#define OPSERVE_CORE_TENSOR_MEMORY_CHECKS_H_

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "core/base/status.h"
#include "core/tensor/memory.h"

// Support for --check-memory, which fills new host buffers with NaN and puts guard bytes on both
// sides of them.

namespace opserve {

inline constexpr size_t kGuardBytes = kAlignment;

// Turns the checks on for the whole process. Call it before other threads start.
void EnableMemoryChecks();
bool ChecksMemory();

// What unwritten memory is filled with. Each pattern reads as described in floats of any width.
enum class FillPattern : bool { kNan, kFinite };

// The bytes depend on their address, so even a copy from one guard to another is detected.
void Fill(std::span<std::byte> memory, FillPattern pattern);
// The position of the first byte that is not as Fill left it.
std::optional<size_t> FindChange(std::span<const std::byte> memory, FillPattern pattern);

// Under AddressSanitizer, touching a poisoned gap between values is an error. The gap's first bytes
// are not poisoned, since a vector load may run past a value's last element.
void PoisonGap(std::span<const std::byte> gap);
void UnpoisonGap(std::span<const std::byte> gap);

// Returns `bytes` from the middle of `block`, which has kGuardBytes more at each end.
Buffer WithGuards(Buffer block, size_t bytes, std::string_view purpose);

// INTERNAL if the buffer has guards, and one is damaged. That is reported once.
absl::Status CheckGuards(const Buffer& buffer);

// INTERNAL if a buffer was freed with a damaged guard since the last call.
absl::Status CheckFreedBuffers();

}  // namespace opserve

#endif  // OPSERVE_CORE_TENSOR_MEMORY_CHECKS_H_
