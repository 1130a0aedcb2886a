#ifndef OPSERVE_CORE_BACKENDS_CUDA_KERNELS_GRID_H_
#define OPSERVE_CORE_BACKENDS_CUDA_KERNELS_GRID_H_

// The three ways to run a kernel body over `count` items:
//
//   ForEachItem(launch, count, body)               body(item), on one thread.
//   ForEachItemInTeams(launch, count, size, body)  body(item, team), on `size` threads.
//   ForEachItemInBlocks(launch, count, body)       body(item, block, shared), on Body::kThreads
//                                                  threads that share a Body::Shared.
//
// A body learns a thread's number only inside the functions that it passes to its team or block,
// and keeps what a thread needs between them in a Private<T>. So all threads reach every barrier
// and shuffle, and the host can run the same body by looping over the threads in each function.
//
// This file is the only code of the kernels that the host cannot run. The emulator's counterpart is
// tests/unit/cuda/emulator/host_grid.h, which it includes first.

#ifdef __CUDACC__

#include <cstdint>
#include <cstring>

#include "core/backends/cuda/kernels/portable.h"

namespace opserve::cuda {

template <typename T>
struct PerThread {
  OPSERVE_INLINE T& operator[](int /*thread*/) { return value; }
  T value;
};

// The GPU threads that work together on one item. Each has its own object, and all of them must
// make the same calls.
class Team {
 public:
  __device__ explicit Team(int size) : size_(size), lane_(threadIdx.x & (size - 1)) {}

  OPSERVE_INLINE int size() const { return size_; }

  // The threads must not depend on each other.
  template <typename Work>
  OPSERVE_INLINE void ForEachLane(const Work& work) const {
    work(lane_);
  }

  // Combines partial(lane) of all lanes. `combine` commutes, so every lane gets the same value.
  template <typename Partial, typename Combine>
  OPSERVE_INLINE auto Reduce(const Partial& partial,
                             [[maybe_unused]] const Combine& combine) const {
#ifdef __CUDA_ARCH__
    return CombineLanes(partial(lane_), combine);
#else
    return partial(lane_);  // nvcc's pass for the host needs only the type.
#endif
  }

 private:
  template <typename T, typename Combine>
  __device__ __forceinline__ T CombineLanes(T value, const Combine& combine) const {
    const int lanes = size_ < kWarpSize ? size_ : kWarpSize;
    // The warp's other teams may have exited or diverged, so the mask covers only this team.
    const unsigned mask = (~0U >> (kWarpSize - lanes)) << (threadIdx.x % kWarpSize & ~(lanes - 1));
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      value = combine(value, Exchange(mask, value, distance));
    }
    if (size_ <= kWarpSize) return value;
    __shared__ T of_warp[kMaxTeamSize / kWarpSize];
    __syncthreads();  // An earlier reduction may still be reading.
    if (lane_ % kWarpSize == 0) of_warp[lane_ / kWarpSize] = value;
    __syncthreads();
    value = of_warp[0];
    OPSERVE_NO_UNROLL
    for (int warp = 1; warp < size_ / kWarpSize; ++warp) value = combine(value, of_warp[warp]);
    return value;
  }

  template <typename T>
  static __device__ __forceinline__ T Exchange(unsigned mask, T value, int distance) {
    static_assert(sizeof(T) % sizeof(unsigned) == 0);
    unsigned words[sizeof(T) / sizeof(unsigned)];
    memcpy(words, &value, sizeof(T));
    OPSERVE_UNROLL
    for (unsigned& word : words) word = __shfl_xor_sync(mask, word, distance);
    memcpy(&value, words, sizeof(T));
    return value;
  }

  int size_;
  int lane_;
};

struct Block {
  // No thread may touch shared memory that another writes in the same phase.
  template <typename Work>
  OPSERVE_INLINE void Phase(const Work& work) const {
    work(thread);
#ifdef __CUDA_ARCH__
    __syncthreads();
#endif
  }

  int thread;
};

namespace grid {

inline constexpr int kItemThreads = 256;
inline constexpr int kSmallTeamThreads = 128;

// __grid_constant__ lets a body index its own arrays without a copy for each thread.
template <typename Body>
__global__ void __launch_bounds__(kItemThreads)
    RunItems(const __grid_constant__ Body body, int64_t count) {
  const int64_t item = int64_t{blockIdx.x} * kItemThreads + threadIdx.x;
  if (item < count) body(item);
}

template <typename Body>
__global__ void __launch_bounds__(kMaxTeamSize)
    RunTeams(const __grid_constant__ Body body, int64_t count, int size) {
  const int64_t item = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) >> (__ffs(size) - 1);
  if (item < count) body(item, Team(size));
}

template <typename Body>
__global__ void __launch_bounds__(Body::kThreads) RunBlocks(const __grid_constant__ Body body) {
  __shared__ typename Body::Shared shared;
  body(int64_t{blockIdx.x}, Block{static_cast<int>(threadIdx.x)}, shared);
}

// Returns 0 if a grid cannot have that many blocks, which makes the launch fail.
inline unsigned BlocksFor(int64_t count, int per_block) {
  const int64_t blocks = (count + per_block - 1) / per_block;
  return blocks <= INT32_MAX ? static_cast<unsigned>(blocks) : 0;
}

}  // namespace grid

template <typename Body>
void ForEachItem(const Launch& launch, int64_t count, const Body& body) {
  const unsigned blocks = grid::BlocksFor(count, grid::kItemThreads);
  grid::RunItems<<<blocks, grid::kItemThreads, 0, launch.stream>>>(body, count);
}

template <typename Body>
void ForEachItemInTeams(const Launch& launch, int64_t count, int size, const Body& body) {
  const int threads = size > kWarpSize ? size : grid::kSmallTeamThreads;
  const unsigned blocks = grid::BlocksFor(count, threads / size);
  grid::RunTeams<<<blocks, threads, 0, launch.stream>>>(body, count, size);
}

template <typename Body>
void ForEachItemInBlocks(const Launch& launch, int64_t count, const Body& body) {
  const unsigned blocks = grid::BlocksFor(count, 1);
  grid::RunBlocks<<<blocks, Body::kThreads, 0, launch.stream>>>(body);
}

}  // namespace opserve::cuda

#endif  // __CUDACC__

#endif  // OPSERVE_CORE_BACKENDS_CUDA_KERNELS_GRID_H_
