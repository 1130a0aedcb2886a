#include "core/ops/resize.h"

#include <algorithm>
#include <cstring>

#include "core/backends/simd/provider.h"
#include "core/ops/sampling.h"

namespace opserve::simd {
namespace {

using Tap = ResizeParams::Tap;

// The tables of taps are outside the memory limit, so they must stay small.
constexpr int64_t kMaxSide = 1 << 14;

bool IsOnnxResize(const Problem& problem) { return problem.schema->name() == "resize"; }

// kLanes is the number of floats per pixel, or 0 where only the run knows it.
template <int64_t kLanes>
class ResizeKernel : public Kernel {
 public:
  ResizeKernel(const Problem& problem, int64_t lanes) : lanes_(lanes) {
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
      return;
    }
    const ResizeParams resize(problem);
    nearest_ = resize.nearest();
    for (int64_t y = 0; y < out[2]; ++y) rows_.push_back(resize.TapOf(0, y));
    for (int64_t x = 0; x < out[3]; ++x) columns_.push_back(resize.TapOf(1, x));
  }

  absl::Status Run(const KernelArgs& args) const override {
    const int64_t height = std::ssize(rows_);
    const int64_t out_row = std::ssize(columns_) * lanes_;
#pragma omp parallel for schedule(static) if (planes_ * height * out_row >= kParallelElements)
    for (int64_t line = 0; line < planes_ * height; ++line) {
      const Tap& row = rows_[line % height];
      const float* const plane = args.input<float>() + line / height * in_plane_;
      float* const out = args.output<float>() + line * out_row;
      if (nearest_) {
        CopyRow(plane + row.low * in_row_, out);
      } else {
        BlendRows(plane + row.low * in_row_, plane + row.high * in_row_, row.weight, out);
      }
    }
    return absl::OkStatus();
  }

 private:
  int64_t lanes() const { return kLanes > 0 ? kLanes : lanes_; }

  void CopyRow(const float* in, float* out) const {
    for (const Tap& column : columns_) {
      std::memcpy(out, in + column.low * lanes(), lanes() * sizeof(float));
      out += lanes();
    }
  }

  void BlendRows(const float* top, const float* bottom, float down, float* __restrict out) const {
    for (const Tap& column : columns_) {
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
  return std::max(problem.output().shape[2], problem.output().shape[3]) <= kMaxSide;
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
    Register(registry, op, kFloat32Only, {"resize", Supports, Prepare});
  }
}

}  // namespace opserve::simd
