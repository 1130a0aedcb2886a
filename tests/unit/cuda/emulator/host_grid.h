#ifndef OPSERVE_TESTS_UNIT_CUDA_EMULATOR_HOST_GRID_H_
#define OPSERVE_TESTS_UNIT_CUDA_EMULATOR_HOST_GRID_H_

#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "core/backends/cuda/kernels/portable.h"

// core/backends/cuda/kernels/grid.h on the host. A launch has finished when it returns.

namespace opserve::cuda {

// Starts as NaNs, as does shared memory, so that reading what was not written shows.
template <typename T>
struct PerThread {
  PerThread() { std::memset(static_cast<void*>(values), 0xFF, sizeof(values)); }
  T& operator[](int thread) { return values[thread]; }
  T values[kMaxTeamSize];
};

class Team {
 public:
  explicit Team(int size) : size_(size) {
    if (size > kMaxTeamSize || !std::has_single_bit(static_cast<unsigned>(size))) std::abort();
  }

  int size() const { return size_; }

  template <typename Work>
  void ForEachLane(const Work& work) const {
    for (int lane = 0; lane < size_; ++lane) work(lane);
  }

  // In the order of the GPU: pairs within each warp, and then warp after warp.
  template <typename Partial, typename Combine>
  auto Reduce(const Partial& partial, const Combine& combine) const {
    decltype(partial(0)) values[kMaxTeamSize];
    ForEachLane([&](int lane) { values[lane] = partial(lane); });
    const int lanes = size_ < kWarpSize ? size_ : kWarpSize;
    for (int warp = 0; warp < size_; warp += lanes) {
      for (int distance = lanes / 2; distance > 0; distance /= 2) {
        for (int lane = warp; lane < warp + distance; ++lane) {
          values[lane] = combine(values[lane], values[lane + distance]);
        }
      }
      if (warp > 0) values[0] = combine(values[0], values[warp]);
    }
    return values[0];
  }

 private:
  int size_;
};

// Blocks run their threads upwards and downwards in turn, so that a race in a phase shows.
struct Block {
  template <typename Work>
  void Phase(const Work& work) const {
    for (int i = 0; i < threads; ++i) work(downwards ? threads - 1 - i : i);
  }

  int threads;
  bool downwards;
};

// What every GPU since compute capability 8.0 allows without being asked for more.
template <typename Body>
void CheckLaunch(int64_t count) {
  static_assert(sizeof(Body) + 2 * sizeof(int64_t) <= 4096, "too many bytes of arguments");
  if (count <= 0) std::abort();
}

// Downwards, since nothing may rely on the first item coming first.
template <typename Body>
void ForEachItem(const Launch& /*launch*/, int64_t count, const Body& body) {
  CheckLaunch<Body>(count);
  for (int64_t item = count - 1; item >= 0; --item) body(item);
}

template <typename Body>
void ForEachItemInTeams(const Launch& /*launch*/, int64_t count, int size, const Body& body) {
  CheckLaunch<Body>(count);
  for (int64_t item = count - 1; item >= 0; --item) body(item, Team(size));
}

template <typename Body>
void ForEachItemInBlocks(const Launch& /*launch*/, int64_t count, const Body& body) {
  static_assert(Body::kThreads <= kMaxTeamSize && sizeof(typename Body::Shared) <= 48 * 1024);
  CheckLaunch<Body>(count);
  for (int64_t item = count - 1; item >= 0; --item) {
    typename Body::Shared shared;
    std::memset(&shared, 0xFF, sizeof(shared));
    body(item, Block{Body::kThreads, item % 2 == 1}, shared);
  }
}

}  // namespace opserve::cuda

#endif  // OPSERVE_TESTS_UNIT_CUDA_EMULATOR_HOST_GRID_H_
