#ifndef OPSERVE_CORE_AUTOTUNE_BENCH_HOST_LOOPS_H_
#define OPSERVE_CORE_AUTOTUNE_BENCH_HOST_LOOPS_H_

#include <cstddef>
#include <cstdint>

namespace opserve::bench {

// Loops that reach the host's peak rates. Each uses all the threads of the caller's team.

// Multiplies and adds float32 in registers, and returns how many operations that was.
double RunMultiplyAdds();

void CopyInParallel(const std::byte* source, std::byte* target, size_t bytes);

}  // namespace opserve::bench

#endif  // OPSERVE_CORE_AUTOTUNE_BENCH_HOST_LOOPS_H_
