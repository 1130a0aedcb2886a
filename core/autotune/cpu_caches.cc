#include "core/autotune/cpu_caches.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace opserve {

void FlushCaches([[maybe_unused]] std::span<const std::byte> bytes) {
  [[maybe_unused]] constexpr size_t kLineBytes = 64;
#if defined(__x86_64__)
  // CLFLUSHOPT is preferred because on some CPUs CLFLUSH finishes each line before the next.
  static const bool has_clflushopt = [] {
    unsigned features = 0;
    unsigned unused = 0;
    return __get_cpuid_count(7, 0, &unused, &features, &unused, &unused) != 0 &&
           (features & bit_CLFLUSHOPT) != 0;
  }();
  for (size_t i = 0; i < bytes.size(); i += kLineBytes) {
    if (has_clflushopt) {  // NOLINT(bugprone-branch-clone): the instructions differ.
      asm volatile("clflushopt %0" : : "m"(bytes[i]));
    } else {
      asm volatile("clflush %0" : : "m"(bytes[i]));
    }
  }
  asm volatile("mfence" : : : "memory");
#elif defined(__aarch64__)
  for (size_t i = 0; i < bytes.size(); i += kLineBytes)
    asm volatile("dc civac, %0" : : "r"(&bytes[i]));
  asm volatile("dsb ish" : : : "memory");
#endif
}

}  // namespace opserve
