#include "core/ops/resize.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "core/backends/cpu/simd/provider.h"
#include "core/backends/cpu/simd/vector_math.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"
#include "core/ops/sampling.h"

namespace opserve::simd {
namespace {

using Tap = ResizeParams::Tap;

// The tables of taps are not counted against the memory limit, so they must stay small.
constexpr int64_t kMaxSide = 1 << 14;
// The epilogue follows each piece of a row of about this size, while that is in the cache.
constexpr int64_t kSegmentFloats = 1024;

bool IsOnnxResize(const Problem& problem) { return problem.schema->name() == "resize"; }

// A weight of 0 would turn an infinity or a NaN in the unused cell, or in the used one, into NaN.
Tap WithoutZeroWeight(const Tap& tap) {
  return tap.weight == 0 ? Tap{tap.low, tap.low, 0.5F} : tap;
}

// kLanes is the number of floats per pixel, or 0 if that is known only at run time.
template <int64_t kLanes>
class ResizeKernel : public Kernel {
 public:
  ResizeKernel(const Problem& problem, int64_t lanes) : lanes_(lanes), epilogue_(problem.epilogue) {
    const Shape& in = problem.input().shape;
    const Shape& out = problem.output().shape;
    planes_ = in[0] * in[1] / lanes;
    in_row_ = in[3] * lanes;
    in_plane_ = in[2] * in_row_;
    if (IsOnnxResize(problem)) {
      const AxisSampler down(problem, 0);
      const AxisSampler across(problem, 1);
      nearest_ = down.nearest() && across.nearest();
      for (int64_t y = 0; y < out[2]; ++y) rows_.push_back(down.TapOf(y));
      for (int64_t x = 0; x < out[3]; ++x) columns_.push_back(across.TapOf(x));
    } else {
      const ResizeParams resize(problem);
      nearest_ = resize.nearest();
      for (int64_t y = 0; y < out[2]; ++y) rows_.push_back(resize.TapOf(0, y));
      for (int64_t x = 0; x < out[3]; ++x) columns_.push_back(resize.TapOf(1, x));
    }
    std::ranges::transform(rows_, rows_.begin(), WithoutZeroWeight);
    std::ranges::transform(columns_, columns_.begin(), WithoutZeroWeight);
  }

  absl::Status Run(const KernelArgs& args) const override {
    const int64_t height = std::ssize(rows_);
    const int64_t width = std::ssize(columns_);
    const int64_t out_row = width * lanes_;
    const int64_t segment = CeilDiv(kSegmentFloats, lanes_);
    ParallelFor(
        planes_ * height, planes_ * height * out_row >= kParallelElements, [&](int64_t line) {
          const Tap& row = rows_[line % height];
          const float* const plane = args.input<float>() + line / height * in_plane_;
          for (int64_t x = 0; x < width; x += segment) {
            const auto columns = std::span(columns_).subspan(x, std::min(segment, width - x));
            const int64_t start = line * out_row + x * lanes_;
            float* const out = args.output<float>() + start;
            if (nearest_) {
              CopyRow(columns, plane + row.low * in_row_, out);
            } else {
              BlendRows(columns, plane + row.low * in_row_, plane + row.high * in_row_, row.weight,
                        out);
            }
            ApplyEpilogue(args, start, columns.size() * lanes_);
          }
        });
    return absl::OkStatus();
  }

 private:
  int64_t lanes() const { return kLanes > 0 ? kLanes : lanes_; }

  void ApplyEpilogue(const KernelArgs& args, int64_t start, size_t count) const {
    float* const out = args.output<float>() + start;
    for (const Pointwise& step : epilogue_) {
      if (step.binary()) {
        const float* const other = args.input<float>(step.operand) + start;
        ApplyBinary(step.kind, step.reversed ? other : out, step.reversed ? out : other, out,
                    count);
      } else {
        ApplyUnary(step, out, out, count);
      }
    }
  }

  void CopyRow(std::span<const Tap> columns, const float* in, float* out) const {
    for (const Tap& column : columns) {
      std::memcpy(out, in + column.low * lanes(), lanes() * sizeof(float));
      out += lanes();
    }
  }

  void BlendRows(std::span<const Tap> columns, const float* top, const float* bottom, float down,
                 float* __restrict out) const {
    for (const Tap& column : columns) {
      const int64_t left = column.low * lanes();
      const int64_t right = column.high * lanes();
      const float across = column.weight;
      for (int64_t i = 0; i < lanes(); ++i) {
        const float upper = top[left + i] * (1 - across) + top[right + i] * across;
        const float lower = bottom[left + i] * (1 - across) + bottom[right + i] * across;
        out[i] = upper * (1 - down) + lower * down;
      }
      out += lanes();
    }
  }

  int64_t lanes_;
  Epilogue epilogue_;
  bool nearest_;
  int64_t planes_;
  int64_t in_row_;
  int64_t in_plane_;
  std::vector<Tap> rows_;
  std::vector<Tap> columns_;
};

bool Supports(const Problem& problem, Layout /*layout*/) {
  if (IsOnnxResize(problem) &&
      !(AxisSampler(problem, 0).has_two_taps() && AxisSampler(problem, 1).has_two_taps())) {
    return false;
  }
  const Shape& shape = problem.output().shape;
  return std::max(shape[2], shape[3]) <= kMaxSide &&
         std::ranges::all_of(problem.epilogue, [&](const Pointwise& step) {
           return IsVectorized(step) &&
                  (!step.binary() || problem.input(step.operand).shape == shape);
         });
}

std::unique_ptr<Kernel> Prepare(const Problem& problem, Layout layout) {
  const int64_t lanes = Lanes(layout, problem.input().shape[1]);
  if (lanes == 1) return std::make_unique<ResizeKernel<1>>(problem, lanes);
  if (lanes == 8) return std::make_unique<ResizeKernel<8>>(problem, lanes);
  if (lanes == 16) return std::make_unique<ResizeKernel<16>>(problem, lanes);
  return std::make_unique<ResizeKernel<0>>(problem, lanes);
}

}  // namespace

void RegisterResizeKernels(KernelRegistry& registry) {
  for (const char* op : {"nearest_interp_v2", "bilinear_interp_v2", "resize"}) {
    Register(registry, op, kFloat32Only,
             {.name = "resize", .supports = Supports, .prepare = Prepare, .fuses = true});
  }
}

}  // namespace opserve::simd
