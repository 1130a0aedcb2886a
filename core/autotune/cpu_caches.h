#ifndef OPSERVE_CORE_AUTOTUNE_CPU_CACHES_H_
#define OPSERVE_CORE_AUTOTUNE_CPU_CACHES_H_

#include <cstddef>
#include <span>

namespace opserve {

// Evicts `bytes` from every level of the CPU's caches. In a whole model the other layers evict a
// layer's weights between its runs, so a kernel must be timed with cold weights too.
void FlushCaches(std::span<const std::byte> bytes);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CPU_CACHES_H_
