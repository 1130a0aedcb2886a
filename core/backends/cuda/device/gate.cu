#include "core/backends/cuda/device/gate.h"

namespace opserve::cuda {
namespace {

constexpr long long kMaxCycles = 2'000'000;

__global__ void Gate(const volatile int* open) {
  const long long start = clock64();
  while (*open == 0 && clock64() - start < kMaxCycles) {
  }
}

}  // namespace

void LaunchGate(const volatile int* open, CUstream_st* stream) { Gate<<<1, 1, 0, stream>>>(open); }

}  // namespace opserve::cuda
