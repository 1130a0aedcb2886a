#ifndef OPSERVE_CORE_KERNEL_PARALLEL_H_
#define OPSERVE_CORE_KERNEL_PARALLEL_H_

#include <cstdint>

#include "absl/functional/function_ref.h"

// Parallel loops for CPU kernels. The calling thread and the helpers that join it form a team. Each
// member takes pieces from its own share of the loop, and then from the others' shares. So a helper
// that comes late or not at all holds nobody up.

namespace opserve {

// The most threads that a loop of the calling thread can have. A kernel sizes its scratch memory
// by it. It is 1 until the CPU device has prepared the thread.
int MaxThreads();
void SetMaxThreads(int threads);

// How many threads the calling thread's loops may use for now. The runtime changes it between
// steps.
struct Team {
  int threads = INT32_MAX;
  // Work is still divided as for MaxThreads, so that no rounding depends on the load.
  bool fixed_shares = false;
};

Team CurrentTeam();
void SetTeam(Team team);

// The number of shares into which a kernel should divide its work. At most MaxThreads.
int TeamShares();

// In the body of a loop: a number below MaxThreads that no other thread of the loop has.
int ThreadIndex();

// Calls body(begin, end) for pieces that together cover [0, count). It uses only the calling thread
// unless `parallel` is true. A loop within the body is serial.
void ParallelPieces(int64_t count, bool parallel, absl::FunctionRef<void(int64_t, int64_t)> body);

// Calls body(i) for each i in [0, count).
void ParallelFor(int64_t count, bool parallel, const auto& body) {
  ParallelPieces(count, parallel, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i);
  });
}

void ParallelFor(int64_t count, const auto& body) { ParallelFor(count, /*parallel=*/true, body); }

}  // namespace opserve

#endif  // OPSERVE_CORE_KERNEL_PARALLEL_H_
