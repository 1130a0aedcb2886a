#include "core/backends/cpu/gemm/depthwise.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/base/numbers.h"

namespace opserve::gemm {
namespace {

constexpr int64_t kCachedFloats = 64 * 1024;

class DepthwiseKernel : public TaskKernel {
 public:
  DepthwiseKernel(const Problem& problem, int64_t tasks, PackedWeights weights)
      : TaskKernel({"rows", tasks}, problem.output().shape[0] * problem.output().shape[2],
                   /*piece_rows=*/8, {std::move(weights)}),
        depthwise_(problem),
        large_(problem.input().elements() > kCachedFloats * tasks) {}

 private:
  void RunPiece(const KernelArgs& args, const Piece& piece, float* /*scratch*/) const override {
    const ConvParams& conv = depthwise_.params();
    const auto& [down, across] = conv.window;
    const int64_t pitch = across.input * conv.groups;
    for (int64_t line = piece.rows.begin; line < piece.rows.end; ++line) {
      const int64_t sample = line / down.output;
      const float* const image = args.input<float>() + sample * down.input * pitch;
      // The kernel reads by tile and then by channel, an order that the hardware prefetcher misses.
      const int64_t next = std::clamp<int64_t>(
          line % down.output * down.stride - down.pad_before + down.extent(), 0, down.input);
      const int64_t next_lines = large_ ? std::min(down.stride, down.input - next) : 0;
      depthwise_.ComputeLine(args.inputs, weights(), sample, line % down.output,
                             [&](int64_t y) { return image + y * pitch; },
                             args.output<float>() + line * across.output * conv.groups,
                             {image + next * pitch, static_cast<size_t>(next_lines * pitch)});
    }
  }

  Depthwise depthwise_;
  bool large_;
};

}  // namespace

bool Depthwise::Supports(const Problem& problem) {
  const ConvParams conv(problem);
  const auto& [down, across] = conv.window;
  return conv.group_inputs == 1 && conv.group_outputs == 1 && conv.groups >= VectorLanes() &&
         down.kernel <= kMaxKernelHeight && across.stride <= 2 && across.dilation == 1 &&
         (across.kernel == 3 || across.kernel == 5 || across.kernel == 7);
}

absl::StatusOr<PackedWeights> Depthwise::Pack(const Problem& problem,
                                              const PrepareContext& context) {
  const Tensor& filter = problem.inputs[1].constant;
  const auto weight = [&](int64_t /*channel*/, int64_t index) { return filter.as<float>()[index]; };
  return Pack(filter, "depthwise", weight, context);
}

absl::StatusOr<PackedWeights> Depthwise::Pack(const Tensor& filter, std::string_view format,
                                              absl::FunctionRef<float(int64_t, int64_t)> weight,
                                              const PrepareContext& context) {
  const int64_t channels = filter.type().shape[0];
  const int64_t taps = filter.type().elements() / channels;
  const int64_t lanes = VectorLanes();
  const auto pack = [&](float* packed) {
    for (int64_t next = 0; next < channels; next += lanes) {
      const int64_t first = std::min(next, channels - lanes);
      for (int64_t tap = 0; tap < taps; ++tap) {
        for (int64_t c = first; c < first + lanes; ++c) *packed++ = weight(c, c * taps + tap);
      }
    }
  };
  return PackedWeights::Get(filter, format, RoundUp(channels, lanes) * taps, context, pack);
}

void Depthwise::ComputeLine(Inputs inputs, const float* weights, int64_t sample, int64_t line,
                            absl::FunctionRef<const float*(int64_t)> source, float* out,
                            std::span<const float> prefetch) const {
  const auto& [down, across] = conv_.window;
  std::array<const float*, kMaxKernelHeight> lines;
  for (int64_t tap = 0; tap < down.kernel; ++tap) {
    const int64_t y = line * down.stride - down.pad_before + tap * down.dilation;
    lines[tap] = y >= 0 && y < down.input ? source(y) : nullptr;
  }
  const int64_t first_pixel = (sample * down.output + line) * across.output;
  ConvolveDepthwise({
      .lines = std::span(lines).first(down.kernel),
      .kernel_width = across.kernel,
      .stride = across.stride,
      .pad_before = across.pad_before,
      .in_width = across.input,
      .out_width = across.output,
      .channels = conv_.groups,
      .weights = weights,
      .epilogue = stage_.TileEpilogueAt(inputs, first_pixel, 0),
      .out = out,
      .prefetch = prefetch,
  });
  stage_.ApplyUnfused(inputs, {first_pixel, first_pixel + across.output}, {0, conv_.groups}, out);
}

int64_t Depthwise::TasksFor(const Problem& problem, int threads) {
  const Shape& shape = problem.output().shape;
  // Each multiplication needs its own load, so it costs about twice as much as one in a GEMM.
  const double work = 2.0 * static_cast<double>(problem.output().elements()) *
                      static_cast<double>(ProductAfter(problem.input(1).shape, 1));
  return GridsFor(shape[0] * shape[2], 1, work, threads).front().tasks();
}

void AddDepthwiseVariants(const Problem& problem, int threads, Variants& variants) {
  if (!Depthwise::Supports(problem)) return;
  const int64_t tasks = Depthwise::TasksFor(problem, threads);
  const auto prepare =
      [&problem, tasks](const PrepareContext& context) -> absl::StatusOr<std::unique_ptr<Kernel>> {
    ABSL_ASSIGN_OR_RETURN(PackedWeights weights, Depthwise::Pack(problem, context));
    return std::make_unique<DepthwiseKernel>(problem, tasks, std::move(weights));
  };
  variants.push_back({"depthwise(layout=nhwc)", 0, prepare});
}

}  // namespace opserve::gemm
