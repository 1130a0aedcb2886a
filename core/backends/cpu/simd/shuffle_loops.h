#ifndef OPSERVE_CORE_BACKENDS_CPU_SIMD_SHUFFLE_LOOPS_H_
#define OPSERVE_CORE_BACKENDS_CPU_SIMD_SHUFFLE_LOOPS_H_

#include <cstdint>

#include "core/backends/cpu/simd/shuffle_tables.h"

namespace opserve::simd {

// Some rows of one image. The pointers are to the first of them in the first plane.
struct ShuffleTile {
  const uint8_t* in;
  uint8_t* out;
  int64_t rows;
  int64_t ahead;  // How many bytes further on the next tile starts.
  bool streams;   // Use non-temporal stores. The output's vectors must be aligned.
};

// The bytes of the vectors that Transpose uses on this processor.
int64_t TransposedVectorBytes();

// Copies with non-temporal stores. `out` and `bytes` must be multiples of 16, and the thread must
// call hwy::FlushStream afterwards.
void StreamRun(const char* in, char* out, int64_t bytes);

void Transpose(const Transposes& transposes, const ShuffleTile& tile);
void LookUp(const ByteLookups& lookups, const ShuffleTile& tile);

}  // namespace opserve::simd

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_SHUFFLE_LOOPS_H_
