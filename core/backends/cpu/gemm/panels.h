#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_PANELS_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_PANELS_H_

#include <algorithm>
#include <cstdint>

#include "core/backends/cpu/gemm/microkernels.h"
#include "core/backends/cpu/gemm/partition.h"
#include "core/kernel/parallel.h"

namespace opserve::gemm {

// Describes the packed form of a GEMM's right matrix: panels that are two vectors wide, each
// row-major and padded to whole vectors. A leftover vector joins the last panel. An immutable
// value, which any thread may read.
class Panels {
 public:
  Panels(int64_t depth, int64_t columns)
      : depth_(depth),
        columns_(columns),
        lanes_(VectorLanes()),
        padded_((columns + lanes_ - 1) / lanes_ * lanes_),
        count_(std::max<int64_t>(padded_ / lanes_ / 2, 1)) {}

  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  int64_t count() const { return count_; }
  int64_t floats() const { return depth_ * padded_; }

  int64_t first_column(int64_t panel) const { return panel * 2 * lanes_; }
  int64_t width(int64_t panel) const {
    return panel + 1 < count_ ? 2 * lanes_ : padded_ - first_column(panel);
  }
  // Where a row of a panel lies.
  int64_t offset(int64_t panel, int64_t row) const {
    return first_column(panel) * depth_ + row * width(panel);
  }
  Range ColumnsOf(Range panels) const {
    return {first_column(panels.begin), panels.end < count_ ? first_column(panels.end) : columns_};
  }

  // `row(k)` returns a function that gives the elements of row k by column.
  template <typename T>
  void Pack(const auto& row, T* packed) const {
    ParallelFor(count_, floats() > 16384,
                [&](int64_t panel) { PackPanel(row, panel, packed + offset(panel, 0)); });
  }

  template <typename T>
  void PackPanel(const auto& row, int64_t panel, T* out) const {
    const Range columns = ColumnsOf({panel, panel + 1});
    for (int64_t k = 0; k < depth_; ++k, out += width(panel)) {
      const auto element = row(k);
      for (int64_t i = 0; i < columns.size(); ++i) out[i] = element(columns.begin + i);
      std::fill(out + columns.size(), out + width(panel), T{});
    }
  }

 private:
  int64_t depth_;
  int64_t columns_;
  int64_t lanes_;
  int64_t padded_;
  int64_t count_;
};

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_PANELS_H_
