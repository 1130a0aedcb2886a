#include "core/backends/cuda/launch_stream.h"

#include "core/ops/gather.h"

namespace opserve::cuda {

absl::Status TakeFault(KernelFault& fault) {
  if (fault.claimed == 0) return absl::OkStatus();
  const KernelFault taken = std::exchange(fault, {});
  if (taken.divided_by_zero != 0)
    return InvalidArgument("input Y holds 0: integer division by zero");
  return ResolveIndex(taken.slot.text, taken.index, taken.lowest, taken.size).status();
}

}  // namespace opserve::cuda
