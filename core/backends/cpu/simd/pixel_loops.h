#ifndef OPSERVE_CORE_BACKENDS_CPU_SIMD_PIXEL_LOOPS_H_
#define OPSERVE_CORE_BACKENDS_CPU_SIMD_PIXEL_LOOPS_H_

#include <cstdint>

// Loops over pixels whose channels lie side by side, in the widest instructions that the CPU has.

namespace opserve::simd {

// `count` runs of `length` floats, which start `stride` floats apart.
struct Runs {
  int64_t count;
  int64_t length;
  int64_t stride;
};

// A pooling's cells [begin, end) along one axis, and the factor of their sum.
struct Cells {
  int64_t begin;
  int64_t end;
  float factor;
};

// For each of `count` windows, the maximum or the weighted sum of its cells, which are `length`
// floats each. The maximum keeps NaN.
void PoolCells(bool max, const float* in, int64_t length, const Cells* windows, int64_t count,
               float* out);

// Copies each of the runs of `in`, which are adjacent, `repeats` times. `runs` are those of `out`.
void RepeatRuns(const float* in, int64_t repeats, Runs runs, float* out);

// Interleaves the runs of `a` and of `b`, one float at a time.
void InterleaveRuns(const float* a, const float* b, Runs runs, float* out, int64_t out_stride);

}  // namespace opserve::simd

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_PIXEL_LOOPS_H_
