// A depthwise quantized_conv2d. Its few products add up exactly in float32, so it widens each input
// line once and uses the float microkernel, which is faster than pairing the taps in 16 bits.

#include <algorithm>
#include <array>
#include <utility>

#include "core/backends/cpu/gemm/depthwise.h"
#include "core/backends/cpu/gemm/quantized_stage.h"
#include "core/base/numbers.h"

namespace opserve::gemm {
namespace {

class QuantizedDepthwiseKernel : public TaskKernel {
 public:
  QuantizedDepthwiseKernel(const Problem& problem, int64_t tasks, PackedWeights weights)
      : TaskKernel({"rows", tasks}, problem.output().shape[0] * problem.output().shape[2],
                   /*piece_rows=*/16, {std::move(weights)}),
        conv_(problem),
        stage_(problem),
        pitch_(conv_.window[1].input * conv_.groups),
        ring_(Reserve(conv_.window[0].kernel * pitch_)),
        sums_(Reserve(conv_.window[1].output * conv_.groups)) {}

 private:
  void RunPiece(const KernelArgs& args, const Piece& piece, float* scratch) const override {
    const auto& [down, across] = conv_.window;
    const SumStage stage = stage_.SumStageOf(args);
    std::array<int64_t, Depthwise::kMaxKernelHeight> held;  // The input line in each slot.
    held.fill(-1);
    for (int64_t line = piece.rows.begin; line < piece.rows.end; ++line) {
      std::array<const float*, Depthwise::kMaxKernelHeight> lines{};
      for (int64_t tap = 0; tap < down.kernel; ++tap) {
        const int64_t y = line % down.output * down.stride - down.pad_before + tap;
        if (y < 0 || y >= down.input) continue;
        const int64_t source = line / down.output * down.input + y;
        float* const widened = scratch + ring_ + y % down.kernel * pitch_;
        if (std::exchange(held[y % down.kernel], source) != source) {
          simd::DequantizeBytes(args.input<uint8_t>() + source * pitch_, pitch_, 1,
                                *args.input<uint8_t>(2), stage_.in_flip(), widened);
        }
        lines[tap] = widened;
      }
      ConvolveDepthwise({.lines = std::span(lines).first(down.kernel),
                         .kernel_width = across.kernel,
                         .stride = across.stride,
                         .pad_before = across.pad_before,
                         .in_width = across.input,
                         .out_width = across.output,
                         .channels = conv_.groups,
                         .weights = weights(),
                         .out = scratch + sums_});
      const Range pixels = {line * across.output, (line + 1) * across.output};
      char* const out = args.output<char>() + pixels.begin * conv_.groups * stage.element_bytes();
      FinishSums(scratch + sums_, across.output, conv_.groups, stage, out);
      stage_.epilogue().ApplyUnfused(args.inputs, pixels, {0, conv_.groups},
                                     reinterpret_cast<float*>(out));
    }
  }

  ConvParams conv_;
  QuantizedStage stage_;
  int64_t pitch_;
  int64_t ring_;
  int64_t sums_;
};

}  // namespace

void AddQuantizedDepthwiseVariants(const Problem& problem, int threads, Variants& variants) {
  if (!Depthwise::Supports(problem) || ConvParams(problem).window[0].dilation != 1) return;
  const auto prepare =
      [&problem, tasks = Depthwise::TasksFor(problem, threads)](
          const PrepareContext& context) -> absl::StatusOr<std::unique_ptr<Kernel>> {
    const Tensor& filter = problem.inputs[1].constant;
    const Tensor& zeros = problem.inputs[3].constant;
    const auto weight = [&](int64_t channel, int64_t index) {
      return static_cast<float>(filter.IntAt(index) -
                                zeros.IntAt(channel % zeros.type().elements()));
    };
    ABSL_ASSIGN_OR_RETURN(
        PackedWeights weights,
        Depthwise::Pack(filter, "depthwise less " + context.weights.IdentityOf(zeros), weight,
                        context));
    return std::make_unique<QuantizedDepthwiseKernel>(problem, tasks, std::move(weights));
  };
  variants.push_back({"quantized_depthwise(layout=nhwc)", 0, prepare});
}

}  // namespace opserve::gemm
