#ifndef OPSERVE_CORE_BACKENDS_CUDA_KERNELS_LOOKUP_H_
#define OPSERVE_CORE_BACKENDS_CUDA_KERNELS_LOOKUP_H_

#include <cstdint>

#include "core/backends/cuda/kernels/indexer.h"

namespace opserve::cuda {

// The arguments of a gather. It copies units of `unit_bytes` from the table, each selected by its
// position in the output and by a tuple of indices.
struct LookupArgs {
  static constexpr int kMaxTuple = 8;

  int unit_bytes;
  int64_t count;
  Indexer table_offsets;  // With all indices 0.
  Indexer tuple_offsets;
  int tuple_length;
  // For each index of a tuple, the size and stride of the table's axis that it selects along.
  int64_t sizes[kMaxTuple];
  int64_t strides[kMaxTuple];
  bool counts_from_end;  // Negative indices are valid.
  bool wide_indices;     // They are int64.
  int64_t zero_row;      // An index that reads zeros, or -1.
  SlotName slot;
  const void* table;
  const void* indices;
  void* output;
};

void LaunchLookup(const Launch& launch, const LookupArgs& args);

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_KERNELS_LOOKUP_H_
