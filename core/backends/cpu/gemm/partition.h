#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_PARTITION_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_PARTITION_H_

#include <cstdint>
#include <string_view>
#include <vector>

namespace opserve::gemm {

struct Range {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
};

// Part number `index` of `parts` nearly equal ones.
inline Range PartOf(Range whole, int64_t parts, int64_t index) {
  return {whole.begin + whole.size() * index / parts,
          whole.begin + whole.size() * (index + 1) / parts};
}

// Calls `visit` with nearly equal parts of `whole`, none larger than `max_size`.
void ForEachBlock(Range whole, int64_t max_size, const auto& visit) {
  const int64_t parts = (whole.size() + max_size - 1) / max_size;
  for (int64_t index = 0; index < parts; ++index) visit(PartOf(whole, parts, index));
}

// Likewise for lines that are numbered through a batch. No part spans two samples, and `visit`
// gets the sample and the lines within it.
void ForEachBand(Range whole, int64_t lines_per_sample, int64_t max_size, const auto& visit) {
  for (int64_t line = whole.begin; line < whole.end;) {
    const int64_t sample = line / lines_per_sample;
    const int64_t first = sample * lines_per_sample;
    const int64_t end = whole.end < first + lines_per_sample ? whole.end : first + lines_per_sample;
    ForEachBlock({line - first, end - first}, max_size, [&](Range lines) { visit(sample, lines); });
    line = end;
  }
}

// How the rows and the panels of a GEMM are divided into tasks, one for each thread.
struct Grid {
  std::string_view name;
  int64_t row_parts;
  int64_t panel_parts = 1;

  // The same kind of division, into at most `threads` tasks.
  Grid NarrowedTo(int64_t threads) const;

  int64_t tasks() const { return row_parts * panel_parts; }
};

// What one thread computes at a time: some rows, and one of the equal parts of the panels.
struct Piece {
  Range rows;
  int64_t panel_parts;
  int64_t panel_part;

  Range PanelsOf(int64_t panels) const { return PartOf({0, panels}, panel_parts, panel_part); }
};

// Returns the grids that leave no task empty. A small GEMM gets a single task.
std::vector<Grid> GridsFor(int64_t rows, int64_t panels, double multiplications, int threads);

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_PARTITION_H_
