#include "core/backends/cuda/kernels/element.h"
#include "core/backends/cuda/kernels/grid.h"
#include "core/backends/cuda/kernels/lookup.h"

namespace opserve::cuda {
namespace {

template <typename Unit>
struct Lookup : LookupArgs {
  OPSERVE_INLINE int64_t IndexAt(int64_t position) const {
    return wide_indices ? static_cast<const int64_t*>(indices)[position]
                        : static_cast<const int32_t*>(indices)[position];
  }

  OPSERVE_INLINE int64_t Lowest(int member) const { return counts_from_end ? -sizes[member] : 0; }

  OPSERVE_INLINE bool IsValid(int64_t index, int member) const {
    return index >= Lowest(member) && index < sizes[member];
  }

  // Reports the first bad index in order, as the CPU does, whichever one this thread saw.
  OPSERVE_INLINE void Report() const {
    int64_t position = 0;
    int member = 0;
    while (IsValid(IndexAt(position), member)) {
      ++position;
      if (++member == tuple_length) member = 0;
    }
    fault->slot = slot;
    fault->index = IndexAt(position);
    fault->lowest = Lowest(member);
    fault->size = sizes[member];
  }

  OPSERVE_INLINE Unit Find(int64_t position) const {
    const int64_t tuple = tuple_offsets.Offset(position);
    int64_t offset = table_offsets.Offset(position);
    OPSERVE_NO_UNROLL
    for (int member = 0; member < tuple_length; ++member) {
      int64_t index = IndexAt(tuple + member);
      if (!IsValid(index, member)) {
        if (ClaimFault(fault)) Report();
        return Unit{};
      }
      if (index < 0) index += sizes[member];
      if (index == zero_row) return Unit{};
      offset += index * strides[member];
    }
    return static_cast<const Unit*>(table)[offset];
  }

  OPSERVE_INLINE void operator()(int64_t position) const {
    static_cast<Unit*>(output)[position] = Find(position);
  }

  KernelFault* fault;
};

}  // namespace

void LaunchLookup(const Launch& launch, const LookupArgs& args) {
  ForUnitSize(args.unit_bytes, [&]<typename Unit>(Unit) {
    ForEachItem(launch, args.count, Lookup<Unit>{args, launch.fault});
  });
}

}  // namespace opserve::cuda
