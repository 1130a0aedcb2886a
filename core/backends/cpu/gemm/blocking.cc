#include "core/backends/cpu/gemm/blocking.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/host.h"
#include "core/base/numbers.h"

namespace opserve::gemm {

std::string Blocking::FamilyOf(std::string_view op) const {
  return absl::StrCat(paired ? "paired_" : "", op);
}

std::string Blocking::ToString() const {
  return absl::StrCat("split=", grid.name, ",rows=", rows, ",depth=", depth,
                      TileWidth{vectors}.ToString());
}

std::string TileWidth::ToString() const {
  return vectors == 2 ? "" : absl::StrCat(",vectors=", vectors);
}

std::vector<TileWidth> TileWidthsFor(int64_t rows, int64_t panels) {
  // With 16 registers, a wide tile has too few rows for any but the shortest product.
  if (panels < 2 || (TileRows(4) < 4 && rows > TileRows(4))) return {{2, 1}};
  return {{2, 1}, {4, 0.97}};
}

std::vector<Blocking> BlockingsFor(int64_t units, int64_t rows_per_unit, const Panels& panels,
                                   int threads, int64_t gemms, DType weight_type) {
  // The floats that stay in the second-level cache while the weights stream through it.
  const double cached = 0.375 * static_cast<double>(SecondLevelCacheBytes()) / sizeof(float);
  const bool rounded = IsRounded(weight_type);
  const int64_t all_rows = units * rows_per_unit;
  const double work = static_cast<double>(all_rows) * static_cast<double>(gemms * panels.floats());
  std::vector<Blocking> blockings;
  for (const Grid& grid : GridsFor(units, panels.count(), work, threads)) {
    const int64_t own_units = CeilDiv(units, grid.row_parts);
    const int64_t own_columns = panels.columns() / grid.panel_parts;
    for (const int64_t depth : {256, 768}) {
      if (rounded && depth != kRoundedSliceDepth) continue;
      int64_t previous = 0;
      for (const int64_t rows : {36, 132, 396}) {
        const int64_t block_units = std::clamp<int64_t>(rows / rows_per_unit, 1, own_units);
        if (block_units == std::exchange(previous, block_units)) continue;
        const int64_t block_rows = block_units * rows_per_unit;
        const auto held = static_cast<double>(
            block_rows * (std::min(depth, panels.depth()) + std::min<int64_t>(own_columns, 128)));
        const double spill = 1 + 0.03 * std::max(held / (rounded ? 2 : 1) / cached - 1, 0.0);
        const double slices = 1 + 4.0 / static_cast<double>(std::min(depth, panels.depth()));
        const double cycles = EstimateCycles(own_units * rows_per_unit * grid.row_parts, panels,
                                             grid, block_rows, weight_type);
        for (const TileWidth& tile : TileWidthsFor(block_rows, panels.count() / grid.panel_parts)) {
          blockings.push_back(
              {grid, rows, depth, tile.vectors, cycles * spill * slices * tile.cost});
        }
      }
      if (depth >= panels.depth()) break;
    }
  }
  // The estimates are accurate to well within this factor, so slower blockings cannot win.
  constexpr double kMaxSlowdown = 1.25;
  const double least = std::ranges::min(blockings, {}, &Blocking::cycles).cycles;
  std::erase_if(blockings,
                [&](const Blocking& each) { return each.cycles > kMaxSlowdown * least; });
  return blockings;
}

void AddPairedBlockings(const Problem& problem, int64_t rows, const Panels& panels,
                        std::vector<Blocking>& blockings) {
  constexpr int64_t kMinRows = 16;
  constexpr int64_t kMinSide = 48;
  if (WeightTypeOf(problem) != DType::kFloat32 || rows < kMinRows ||
      std::min(panels.depth(), panels.columns()) < kMinSide) {
    return;
  }
  // AMD's cores have as many adders as multipliers. On others only a measurement chooses pairs.
  const double products = __builtin_cpu_is("amd") != 0 && TileRows(4) >= 4 ? 0.74 : 1.05;
  std::vector<Blocking> paired;
  for (Blocking blocking : blockings) {
    if (blocking.vectors != 2) continue;
    const auto depth = static_cast<double>(std::min(blocking.depth, panels.depth()));
    const double own_columns = static_cast<double>(panels.columns()) / blocking.grid.panel_parts;
    const int64_t part_rows = rows / blocking.grid.row_parts;
    const double own_rows = std::min<double>(blocking.rows, part_rows);
    // Scaling the rows, the weights and the sums, and waiting for the first of them.
    blocking.cycles *= products + (12 + 1000 / depth) / own_columns + 4 / own_rows + 9 / depth +
                       1e6 / static_cast<double>(rows * panels.floats());
    blocking.paired = true;
    paired.push_back(blocking);
  }
  blockings.insert(blockings.end(), paired.begin(), paired.end());
}

absl::Status PairIfChosen(const Problem& problem, const Blocking& blocking,
                          const PrepareContext& context, BlockedGemm& gemm,
                          std::vector<PackedWeights>& weights) {
  if (!blocking.paired) return absl::OkStatus();
  // A square matrix may be used both as it is and transposed.
  const bool transposed = problem.Find("Filter") < 0 && problem.attrs.Bool("trans_y");
  const std::string format =
      absl::StrCat(transposed ? "transposed " : "", "pairs of ", gemm.panels().columns(),
                   " in slices of ", blocking.depth);
  const float* const packed = weights.front().data();
  ABSL_ASSIGN_OR_RETURN(
      weights.emplace_back(),
      PackedWeights::Get(problem.inputs[1].constant, format, gemm.pairing_floats(), context,
                         [&](float* table) { gemm.FillPairing(packed, table); }));
  gemm.Pair(weights.back().data());
  return absl::OkStatus();
}

}  // namespace opserve::gemm
