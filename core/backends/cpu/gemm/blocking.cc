#include "core/backends/cpu/gemm/blocking.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/backends/cpu/gemm/blocked_gemm.h"
#include "core/base/numbers.h"

namespace opserve::gemm {
namespace {

// How many floats stay in a second-level cache while the weights stream through it.
constexpr double kCachedFloats = 48 * 1024;

}  // namespace

std::string Blocking::ToString() const {
  return absl::StrCat("split=", grid.name, ",rows=", rows, ",depth=", depth);
}

std::vector<Blocking> BlockingsFor(int64_t units, int64_t rows_per_unit, const Panels& panels,
                                   int threads, int64_t gemms, bool int16) {
  const int64_t all_rows = units * rows_per_unit;
  const double work = static_cast<double>(all_rows) * static_cast<double>(gemms * panels.floats());
  std::vector<Blocking> blockings;
  for (const Grid& grid : GridsFor(units, panels.count(), work, threads)) {
    const int64_t own_units = CeilDiv(units, grid.row_parts);
    const int64_t own_columns = panels.columns() / grid.panel_parts;
    for (const int64_t depth : {256, 768}) {
      if (int16 && depth != kInt16SliceDepth) continue;
      int64_t previous = 0;
      for (const int64_t rows : {36, 132, 396}) {
        const int64_t block_units = std::clamp<int64_t>(rows / rows_per_unit, 1, own_units);
        if (block_units == std::exchange(previous, block_units)) continue;
        const int64_t block_rows = block_units * rows_per_unit;
        const auto held = static_cast<double>(
            block_rows * (std::min(depth, panels.depth()) + std::min<int64_t>(own_columns, 128)));
        const double spill = 1 + 0.03 * std::max(held / (int16 ? 2 : 1) / kCachedFloats - 1, 0.0);
        const double slices = 1 + 4.0 / static_cast<double>(std::min(depth, panels.depth()));
        const double cycles = EstimateCycles(own_units * rows_per_unit * grid.row_parts, panels,
                                             grid, block_rows, int16);
        blockings.push_back({grid, rows, depth, cycles * spill * slices});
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

}  // namespace opserve::gemm
