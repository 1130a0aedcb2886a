#ifndef OPSERVE_CORE_KERNEL_THREAD_POOL_H_
#define OPSERVE_CORE_KERNEL_THREAD_POOL_H_

// The process's helper threads, which are oneTBB's. Kernels use them through parallel.h.

namespace opserve {

// Starts enough helpers for `threads` threads to compute at once, callers included. Call it on a
// thread of normal priority, which the helpers inherit. It never lowers their number.
void StartThreadPool(int threads);

// Wakes helpers for a loop of `threads` threads, and waits until they run or `seconds` have passed.
// Returns whether they all came.
bool WakeHelpers(int threads, double seconds);

// How long the calling thread and the helpers have waited for a core in all, by the operating
// system's count. A wait is counted when it ends.
double SecondsWaitedForCores();

// Calls run(argument, i) once for each i below `threads`, and waits for all. The calling thread
// takes 0, and then any that no helper has begun.
void RunOnThreads(int threads, void (*run)(void*, int), void* argument);

template <typename Run>
void RunOnThreads(int threads, Run& run) {
  RunOnThreads(threads, [](void* function, int i) { (*static_cast<Run*>(function))(i); }, &run);
}

}  // namespace opserve

#endif  // OPSERVE_CORE_KERNEL_THREAD_POOL_H_
