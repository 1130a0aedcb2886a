#include <algorithm>
#include <cmath>
#include <limits>

#include "core/backends/reference/provider.h"
#include "core/kernel/parallel.h"
#include "core/ops/pool.h"
#include "core/ops/resize.h"

namespace opserve::reference {
namespace {

// Calls visit(output index, start of the input's plane, output row, output column).
template <typename Visitor>
void ForEachPixel(const Problem& problem, const Visitor& visit) {
  const Shape& shape = problem.output().shape;
  const int64_t in_pixels = ProductAfter(problem.input().shape, 1);
  ParallelFor(shape[0] * shape[1], [&](int64_t plane) {
    int64_t index = plane * shape[2] * shape[3];
    for (int64_t y = 0; y < shape[2]; ++y) {
      for (int64_t x = 0; x < shape[3]; ++x) visit(index++, plane * in_pixels, y, x);
    }
  });
}

absl::Status Pool(const Problem& problem, const KernelArgs& args) {
  const PoolParams pool(problem);
  const Reader in(problem, args);
  const Writer out(problem, args);
  ForEachPixel(problem, [&](int64_t index, int64_t plane, int64_t y, int64_t x) {
    const PoolParams::Range rows = pool.RangeOf(0, y);
    const PoolParams::Range columns = pool.RangeOf(1, x);
    double sum = 0;
    // What Paddle gives for a window that lies wholly in the padding.
    const bool empty = rows.begin == rows.end || columns.begin == columns.end;
    double largest = empty ? std::numeric_limits<float>::lowest() : -HUGE_VAL;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t column = columns.begin; column < columns.end; ++column) {
        const double value = in.Float(plane + row * pool.window[1].input + column);
        sum += value;
        if (value > largest || std::isnan(value)) largest = value;
      }
    }
    out.SetFloat(index,
                 pool.max ? largest : sum / static_cast<double>(rows.divisor * columns.divisor));
  });
  return absl::OkStatus();
}

absl::Status Resize(const Problem& problem, const KernelArgs& args) {
  const ResizeParams resize(problem);
  const Reader in(problem, args);
  const Writer out(problem, args);
  const int64_t width = problem.input().shape[3];
  const auto blend = [](double low, double high, double weight) {
    return weight == 0 ? low : low * (1 - weight) + high * weight;
  };
  ForEachPixel(problem, [&](int64_t index, int64_t plane, int64_t y, int64_t x) {
    const ResizeParams::Tap row = resize.TapOf(0, y);
    const ResizeParams::Tap column = resize.TapOf(1, x);
    const auto across = [&](int64_t source_row) {
      const int64_t start = plane + source_row * width;
      return blend(in.Float(start + column.low), in.Float(start + column.high), column.weight);
    };
    if (resize.nearest() && !IsFloat(problem.dtype())) {
      out.SetInt(index, in.Int(plane + row.low * width + column.low));
    } else {
      out.SetFloat(index, blend(across(row.low), across(row.high), row.weight));
    }
  });
  return absl::OkStatus();
}

}  // namespace

void RegisterImageKernels(KernelRegistry& registry) {
  Register(registry, "pool2d", kFloatDTypes, Pool);
  Register(registry, "pool2d", std::array{DType::kInt8, DType::kUInt8}, Pool);
  Register(registry, "nearest_interp_v2", kNumberDTypes, Resize);
  Register(registry, "bilinear_interp_v2", kNumberDTypes, Resize);
}

}  // namespace opserve::reference
