// Pooling over any number of axes.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/backends/reference/provider.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"
#include "core/ops/window_nd.h"

namespace opserve::reference {
namespace {

// The cells of the input that one output reads.
class Box {
 public:
  Box(const WindowNd& window, bool adaptive, int64_t position) : window_(window) {
    for (size_t i = window.size(); i-- > 0; position /= window[i].output) {
      const WindowAxis& axis = window[i];
      const int64_t at = position % axis.output;
      if (adaptive) {
        const int64_t first = at * axis.input / axis.output;
        ranges_[i] = {first, CeilDiv((at + 1) * axis.input, axis.output) - first, 1};
        padded_cells_ *= static_cast<double>(ranges_[i].count);
        continue;
      }
      const int64_t start = at * axis.stride - axis.pad_before;
      const auto taps_before = [&](int64_t limit) {
        return std::clamp<int64_t>(CeilDiv(limit - start, axis.dilation), 0, axis.kernel);
      };
      ranges_[i] = {start + taps_before(0) * axis.dilation,
                    taps_before(axis.input) - taps_before(0), axis.dilation};
      padded_cells_ *= static_cast<double>(taps_before(axis.input + axis.pad_after));
    }
  }

  double padded_cells() const { return padded_cells_; }

  // Calls visit(index) row-major, given the number of the channel among all of the input's.
  template <typename Visitor>
  void ForEachCell(int64_t outer, const Visitor& visit, size_t axis = 0) const {
    const Range& range = ranges_[axis];
    for (int64_t i = 0; i < range.count; ++i) {
      const int64_t index = outer * window_[axis].input + range.first + i * range.step;
      if (axis + 1 == window_.size()) {
        visit(index);
      } else {
        ForEachCell(index, visit, axis + 1);
      }
    }
  }

 private:
  struct Range {
    int64_t first;
    int64_t count;
    int64_t step;
  };

  const WindowNd& window_;
  std::array<Range, kMaxRank> ranges_{};
  double padded_cells_ = 1;
};

// Calls visit(output index, channel, box).
template <typename Visitor>
void ForEachBox(const Problem& problem, const Visitor& visit) {
  const Shape& shape = problem.output().shape;
  const WindowNd window =
      WrittenWindowNd(problem.attrs, SpatialDims(problem.input().shape), SpatialDims(shape));
  const bool adaptive = problem.attrs.Bool("adaptive");
  const int64_t positions = ProductAfter(shape, 1);
  ParallelFor(Product(shape), [&](int64_t index) {
    visit(index, index / positions, Box(window, adaptive, index % positions));
  });
}

absl::Status MaxPool(const Problem& problem, const KernelArgs& args) {
  const Shape image = SpatialDims(problem.input().shape);
  const int64_t cells = Product(image);
  const std::string& order = problem.attrs.String("index_order");
  const bool within_channel = order == "within_channel";
  Shape strides = RowMajorStrides(image);
  for (int64_t i = 0; order == "column_major" && i < std::ssize(image); ++i) {
    strides[i] = ProductBefore(image, i);
  }
  const bool floats = IsFloat(problem.dtype());
  const Reader in(problem, args);
  const Writer out(problem, args);
  const auto beats = [&](int64_t cell, int64_t best) {
    if (!floats) return in.Int(cell) > in.Int(best);
    return in.Float(cell) > in.Float(best) || std::isnan(in.Float(cell));
  };
  ForEachBox(problem, [&](int64_t index, int64_t channel, const Box& box) {
    int64_t best = -1;
    box.ForEachCell(channel, [&](int64_t cell) {
      if (best < 0 || beats(cell, best)) best = cell;
    });
    if (best < 0) {
      out.SetFloat(index, std::numeric_limits<float>::lowest());
    } else if (floats) {
      out.SetFloat(index, in.Float(best));
    } else {
      out.SetInt(index, in.Int(best));
    }
    if (problem.outputs.size() == 1) return;
    const int64_t origin = within_channel ? 0 : channel * cells;
    Writer(problem, args, 1)
        .SetInt(index, best < 0 ? -1 : origin + StridedOffset(best % cells, image, strides));
  });
  return absl::OkStatus();
}

absl::Status AveragePool(const Problem& problem, const KernelArgs& args) {
  const bool counts_padding = problem.attrs.Bool("count_include_pad");
  const Reader in(problem, args);
  const Writer out(problem, args);
  ForEachBox(problem, [&](int64_t index, int64_t channel, const Box& box) {
    double sum = 0;
    double count = 0;
    box.ForEachCell(channel, [&](int64_t cell) {
      sum += in.Float(cell);
      ++count;
    });
    out.SetFloat(index, sum / (counts_padding ? box.padded_cells() : count));
  });
  return absl::OkStatus();
}

absl::Status LpPool(const Problem& problem, const KernelArgs& args) {
  const auto p = static_cast<double>(problem.attrs.Int("p"));
  const Reader in(problem, args);
  const Writer out(problem, args);
  ForEachBox(problem, [&](int64_t index, int64_t channel, const Box& box) {
    double sum = 0;
    box.ForEachCell(channel, [&](int64_t cell) { sum += std::pow(std::abs(in.Float(cell)), p); });
    out.SetFloat(index, std::pow(sum, 1 / p));
  });
  return absl::OkStatus();
}

absl::Status MaxUnpool(const Problem& problem, const KernelArgs& args) {
  const size_t size = SizeOf(problem.dtype());
  const int64_t cells = problem.output().elements();
  const Reader indices(problem, args, 1);
  std::memset(args.outputs[0], 0, problem.output().bytes());
  for (int64_t i = 0; i < problem.input().elements(); ++i) {
    const int64_t cell = indices.Int(i);
    if (cell < 0 || cell >= cells) {
      return OutOfRange("input Indices holds ", cell, ", outside [0, ", cells, ")");
    }
    std::memcpy(args.output<char>() + cell * size, args.input<char>() + i * size, size);
  }
  return absl::OkStatus();
}

}  // namespace

void RegisterPoolNdKernels(KernelRegistry& registry) {
  Register(registry, "max_pool_nd", kNumberDTypes, MaxPool);
  Register(registry, "average_pool_nd", kFloatDTypes, AveragePool);
  Register(registry, "lp_pool_nd", kFloatDTypes, LpPool);
  Register(registry, "max_unpool_nd", kAllDTypes, MaxUnpool);
}

}  // namespace opserve::reference
