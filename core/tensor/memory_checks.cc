#include "core/tensor/memory_checks.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#endif

namespace opserve {
namespace {

constexpr size_t kWidestLoad = 64;
constexpr size_t kWordBytes = sizeof(uint64_t);

bool checks_memory = false;

// The pattern for the aligned word that holds `address`. The low 4 bits of every 16 come from a
// hash of the address.
uint64_t WordAt(uintptr_t address, FillPattern pattern) {
  uint64_t hash = address / kWordBytes * 0x9E3779B97F4A7C15;
  hash ^= hash >> 29;
  return (hash & 0x000F000F000F000F) |
         (pattern == FillPattern::kNan ? 0xFFF0FFF0FFF0FFF0 : 0x4B404B404B404B40);
}

std::byte ByteAt(uintptr_t address, FillPattern pattern) {
  return static_cast<std::byte>(WordAt(address, pattern) >> (address % kWordBytes * 8));
}

bool StartsWord(uintptr_t address, size_t bytes_left) {
  return address % kWordBytes == 0 && bytes_left >= kWordBytes;
}

struct FreedBuffers {
  std::mutex mutex;
  absl::Status first_damage;
};

FreedBuffers& Freed() {
  static auto& freed = *new FreedBuffers();
  return freed;
}

// The deleter of a guarded buffer.
struct Guards {
  std::span<std::byte> front() const { return {block.get(), kGuardBytes}; }
  std::span<std::byte> back() const { return {block.get() + kGuardBytes + bytes, kGuardBytes}; }

  void Refill() const {
    for (const std::span<std::byte> guard : {front(), back()}) Fill(guard, FillPattern::kNan);
  }

  absl::Status Check() const {
    const std::optional<size_t> before = FindChange(front(), FillPattern::kNan);
    const std::optional<size_t> after = FindChange(back(), FillPattern::kNan);
    if (!before && !after) return absl::OkStatus();
    Refill();
    const int64_t position =
        before ? static_cast<int64_t>(*before - kGuardBytes) : static_cast<int64_t>(bytes + *after);
    return Internal("--check-memory: a write to byte ", position, " of the ", bytes, " bytes for ",
                    purpose);
  }

  void operator()(std::byte* /*data*/) {
    if (const absl::Status damage = Check(); !damage.ok()) {
      const std::scoped_lock lock(Freed().mutex);
      Freed().first_damage.Update(damage);
    }
    block.reset();  // A weak pointer would keep the deleter, and so the block.
  }

  Buffer block;
  size_t bytes;
  std::string purpose;
};

}  // namespace

void EnableMemoryChecks() { checks_memory = true; }

bool ChecksMemory() { return checks_memory; }

void Fill(std::span<std::byte> memory, FillPattern pattern) {
  const auto start = reinterpret_cast<uintptr_t>(memory.data());
  for (size_t i = 0; i < memory.size();) {
    if (StartsWord(start + i, memory.size() - i)) {
      const uint64_t word = WordAt(start + i, pattern);
      std::memcpy(&memory[i], &word, kWordBytes);
      i += kWordBytes;
    } else {
      memory[i] = ByteAt(start + i, pattern);
      ++i;
    }
  }
}

std::optional<size_t> FindChange(std::span<const std::byte> memory, FillPattern pattern) {
  const auto start = reinterpret_cast<uintptr_t>(memory.data());
  for (size_t i = 0; i < memory.size();) {
    const uint64_t word = WordAt(start + i, pattern);
    if (StartsWord(start + i, memory.size() - i) &&
        std::memcmp(&memory[i], &word, kWordBytes) == 0) {
      i += kWordBytes;
    } else if (memory[i] == ByteAt(start + i, pattern)) {
      ++i;
    } else {
      return i;
    }
  }
  return std::nullopt;
}

void PoisonGap(std::span<const std::byte> gap) {
  gap = gap.subspan(std::min(gap.size(), kWidestLoad));
  ASAN_POISON_MEMORY_REGION(gap.data(), gap.size());
}

void UnpoisonGap(std::span<const std::byte> gap) {
  ASAN_UNPOISON_MEMORY_REGION(gap.data(), gap.size());
}

Buffer WithGuards(Buffer block, size_t bytes, std::string_view purpose) {
  Fill({block.get(), bytes + 2 * kGuardBytes}, FillPattern::kNan);
  std::byte* const data = block.get() + kGuardBytes;
  return {data, Guards{std::move(block), bytes, std::string(purpose)}};
}

absl::Status CheckGuards(const Buffer& buffer) {
  const Guards* const guards = std::get_deleter<Guards>(buffer);
  return guards == nullptr ? absl::OkStatus() : guards->Check();
}

absl::Status CheckFreedBuffers() {
  const std::scoped_lock lock(Freed().mutex);
  return WithContext(std::exchange(Freed().first_damage, absl::OkStatus()), "before this run");
}

}  // namespace opserve
