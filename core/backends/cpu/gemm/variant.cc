#include "core/backends/cpu/gemm/variant.h"

#include <utility>

#include "core/backends/cpu/gemm/microkernels.h"
#include "core/backends/cpu/gemm/partition.h"
#include "core/base/numbers.h"

namespace opserve::gemm {

absl::StatusOr<PackedWeights> PackedWeights::Get(const Tensor& source, std::string_view format,
                                                 int64_t floats, const PrepareContext& context,
                                                 absl::FunctionRef<void(float*)> pack) {
  const auto fill = [&](void* target) {
    pack(static_cast<float*>(target));
    return absl::OkStatus();
  };
  PackedWeights packed;
  packed.bytes_ = floats * sizeof(float);
  ABSL_ASSIGN_OR_RETURN(packed.buffer_,
                        context.weights.Get(source, absl::StrCat(format, " ", VectorLanes()),
                                            context.device, packed.bytes_, fill));
  return packed;
}

absl::Status TaskKernel::Run(const KernelArgs& args) const {
  RunTasks(tasks_, [&](int64_t task) {
    RunTask(args, task, static_cast<float*>(args.scratch) + task * scratch_floats_);
  });
  return absl::OkStatus();
}

std::vector<std::span<const std::byte>> TaskKernel::packed_weights() const {
  std::vector<std::span<const std::byte>> spans;
  for (const PackedWeights& packed : weights_) spans.push_back(packed.bytes());
  return spans;
}

int64_t TaskKernel::Reserve(int64_t floats) {
  constexpr int64_t kUnit = kAlignment / sizeof(float);
  return std::exchange(scratch_floats_, scratch_floats_ + RoundUp(floats, kUnit));
}

}  // namespace opserve::gemm
