#include "core/backends/cpu/gemm/variant.h"

#include <algorithm>
#include <utility>

#include "core/backends/cpu/gemm/microkernels.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"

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

TaskKernel::TaskKernel(const Grid& grid, int64_t rows, int64_t piece_rows,
                       std::vector<PackedWeights> weights)
    : grid_(grid),
      rows_(rows),
      piece_rows_(piece_rows),
      max_threads_(grid.tasks() > 1 ? MaxThreads() : 1),
      weights_(std::move(weights)) {}

absl::Status TaskKernel::Run(const KernelArgs& args) const {
  constexpr int64_t kMaxPieces = 16;
  const Grid grid = grid_.NarrowedTo(TeamShares());
  // A thread that is done early takes over pieces of another's task.
  const int64_t pieces =
      grid.tasks() == 1 ? 1 : std::min(CeilDiv(rows_ / grid.row_parts, piece_rows_), kMaxPieces);
  ParallelFor(grid.tasks() * pieces, [&](int64_t index) {
    const int64_t task = index / pieces;
    const Range rows = PartOf({0, rows_}, grid.row_parts, task / grid.panel_parts);
    RunPiece(args,
             {PartOf(rows, pieces, index % pieces), grid.panel_parts, task % grid.panel_parts},
             static_cast<float*>(args.scratch) + ThreadIndex() * scratch_floats_);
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
