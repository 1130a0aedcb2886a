// Ops that gather the channels of several images in one pass.

#include <algorithm>
#include <utility>

#include "core/backends/cpu/simd/pixel_loops.h"
#include "core/backends/cpu/simd/provider.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"

namespace opserve::simd {
namespace {

class InterleaveKernel : public Kernel {
 public:
  InterleaveKernel(const Problem& problem, Layout layout)
      : shape_(problem.input().shape),
        pieces_(std::ssize(problem.inputs)),
        sections_(problem.attrs.IntList("sections")),
        plain_(layout == Layout::kPlain),
        parallel_(Product(shape_) * pieces_ >= kParallelElements) {}

  absl::Status Run(const KernelArgs& args) const override {
    constexpr int64_t kPixelsPerTask = 8;
    const int64_t pixels = shape_[0] * shape_[2] * shape_[3];
    if (plain_) {
      CopyPlanes(args);
    } else {
      ParallelFor(CeilDiv(pixels, kPixelsPerTask), parallel_, [&](int64_t task) {
        const int64_t first = task * kPixelsPerTask;
        CopyPixels(args, first, std::min(kPixelsPerTask, pixels - first));
      });
    }
    return absl::OkStatus();
  }

 private:
  void CopyPlanes(const KernelArgs& args) const {
    const int64_t plane = shape_[2] * shape_[3];
    for (size_t output = 0, start = 0; output < sections_.size(); start += sections_[output++]) {
      const int64_t channels = sections_[output];
      ParallelFor(shape_[0] * channels, parallel_, [&](int64_t index) {
        const int64_t channel = static_cast<int64_t>(start) + index % channels;
        const int64_t source = index / channels * shape_[1] + channel / pieces_;
        std::copy_n(args.input<float>(channel % pieces_) + source * plane, plane,
                    args.output<float>(output) + index * plane);
      });
    }
  }

  void CopyPixels(const KernelArgs& args, int64_t first, int64_t count) const {
    const int64_t stride = shape_[1];
    int64_t start = 0;
    for (size_t output = 0; output < sections_.size(); start += sections_[output++]) {
      const int64_t channels = sections_[output];
      float* const out = args.output<float>(output) + first * channels;
      const auto source = [&](int64_t c) {
        return args.input<float>((start + c) % pieces_) + first * stride + (start + c) / pieces_;
      };
      const int64_t pairs = pieces_ == 2 ? channels / 2 : 0;
      if (pairs > 0) InterleaveRuns(source(0), source(1), {count, pairs, stride}, out, channels);
      for (int64_t c = 2 * pairs; c < channels; ++c) {
        const float* const in = source(c);
        for (int64_t pixel = 0; pixel < count; ++pixel)
          out[pixel * channels + c] = in[pixel * stride];
      }
    }
  }

  Shape shape_;
  int64_t pieces_;
  Ints sections_;
  bool plain_;
  bool parallel_;
};

bool SupportsInterleave(const Problem& /*problem*/, Layout layout) {
  return layout == Layout::kPlain || layout == Layout::kChannelsLast;
}

std::unique_ptr<Kernel> PrepareInterleave(const Problem& problem, Layout layout) {
  return std::make_unique<InterleaveKernel>(problem, layout);
}

bool SupportsEnlarged(const Problem& problem, Layout layout) {
  return std::ranges::all_of(
      problem.inputs, [layout](const Operand& input) { return Fits(layout, input.type.shape); });
}

// Each task is one row of all the channels of a sample.
std::unique_ptr<Kernel> PrepareEnlarged(const Problem& problem, Layout layout) {
  std::vector<Shape> pieces;
  for (const Operand& input : problem.inputs) pieces.push_back(input.type.shape);
  return MakeKernel([layout, pieces = std::move(pieces),
                     to = problem.output().shape](const KernelArgs& args) {
    const int64_t stride = Lanes(layout, to[1]);
    ParallelFor(to[0] * to[2], Product(to) >= kParallelElements, [&](int64_t line) {
      const int64_t sample = line / to[2];
      const int64_t y = line % to[2];
      int64_t channel = sample * to[1];
      for (size_t piece = 0; piece < pieces.size(); ++piece) {
        const Shape& from = pieces[piece];
        const int64_t lanes = Lanes(layout, from[1]);
        for (int64_t c = 0; c < from[1]; c += lanes, channel += lanes) {
          const int64_t source = (sample * from[1] + c) / lanes * from[2] + y / (to[2] / from[2]);
          const int64_t target = channel / stride * to[2] + y;
          RepeatRuns(args.input<float>(piece) + source * from[3] * lanes, to[3] / from[3],
                     {to[3], lanes, stride},
                     args.output<float>() + target * to[3] * stride + channel % stride);
        }
      }
    });
    return absl::OkStatus();
  });
}

}  // namespace

void RegisterChannelKernels(KernelRegistry& registry) {
  Register(registry, "interleave", kFloat32Only,
           {"interleave", SupportsInterleave, PrepareInterleave});
  Register(registry, "concat_enlarged", kFloat32Only,
           {"concat_enlarged", SupportsEnlarged, PrepareEnlarged});
}

}  // namespace opserve::simd
