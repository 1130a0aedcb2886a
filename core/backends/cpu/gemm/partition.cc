#include "core/backends/cpu/gemm/partition.h"

#include <algorithm>
#include <numeric>

namespace opserve::gemm {

Grid Grid::NarrowedTo(int64_t threads) const {
  if (threads >= tasks()) return *this;
  const int64_t across = row_parts == 1 ? threads : std::gcd(panel_parts, threads);
  return {name, std::min(row_parts, threads / across), across};
}

std::vector<Grid> GridsFor(int64_t rows, int64_t panels, double multiplications, int threads) {
  // About what a core does in the time that it takes to wake the others.
  constexpr double kMinPerThread = 40000;
  const auto tasks =
      static_cast<int64_t>(std::clamp<double>(multiplications / kMinPerThread, 1, threads));
  std::vector<Grid> grids;
  const auto add = [&](std::string_view name, int64_t panel_parts) {
    panel_parts = std::min(panel_parts, panels);
    const Grid grid{name, std::min(rows, tasks / panel_parts), panel_parts};
    if (std::ranges::count(grids, panel_parts, &Grid::panel_parts) == 0) grids.push_back(grid);
  };
  add("rows", 1);
  add("columns", tasks);
  int64_t side = 1;
  for (int64_t divisor = 2; divisor * divisor <= tasks; ++divisor) {
    if (tasks % divisor == 0) side = divisor;
  }
  add("both", side);

  const int64_t most = std::ranges::max(grids, {}, &Grid::tasks).tasks();
  std::erase_if(grids, [most](const Grid& grid) { return 2 * grid.tasks() <= most; });
  return grids;
}

}  // namespace opserve::gemm
