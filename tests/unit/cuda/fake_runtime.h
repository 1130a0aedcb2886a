#ifndef OPSERVE_TESTS_UNIT_CUDA_FAKE_RUNTIME_H_
#define OPSERVE_TESTS_UNIT_CUDA_FAKE_RUNTIME_H_

#include <cuda_runtime_api.h>

#include <functional>
#include <vector>

// Takes the place of CUDA's runtime in a test program, for one thread at a time. Queued work runs
// as late as CUDA allows, so whatever does not wait for it sees stale bytes.

namespace opserve::testing {

struct FakeRuntime {
  static FakeRuntime& Get();

  cudaError_t count_result = cudaSuccess;
  std::vector<int> major_versions = {9};  // One for each card.
  size_t free_bytes = size_t{1} << 30;
  cudaError_t sticky_error = cudaSuccess;

  int current_device = 0;
  int live_allocations = 0;
  int captures = 0;
  bool freed_during_capture = false;
};

// Queues a kernel, or records it if the stream is capturing.
void LaunchFake(cudaStream_t stream, std::function<void()> kernel, float milliseconds = 0);

}  // namespace opserve::testing

#endif  // OPSERVE_TESTS_UNIT_CUDA_FAKE_RUNTIME_H_
