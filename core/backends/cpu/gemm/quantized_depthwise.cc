// A depthwise quantized_conv2d.

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "core/backends/cpu/gemm/depthwise.h"
#include "core/backends/cpu/gemm/quantized_stage.h"
#include "core/base/numbers.h"

namespace opserve::gemm {
namespace {

// Multiplies the bytes as they are.
class ByteKernel : public TaskKernel {
 public:
  ByteKernel(const Problem& problem, int64_t tasks, PackedWeights weights)
      : TaskKernel({"rows", tasks}, problem.output().shape[0] * problem.output().shape[2],
                   /*piece_rows=*/8, {std::move(weights)}),
        conv_(problem),
        stage_(problem),
        pitch_(conv_.window[1].input * conv_.groups) {
    Reserve(CeilDiv(pitch_, kWordBytes));
  }

 private:
  void RunPiece(const KernelArgs& args, const Piece& piece, float* scratch) const override {
    const auto& [down, across] = conv_.window;
    ByteDepthwiseLine task = {.side = across.kernel,
                              .stride = across.stride,
                              .pad_before = across.pad_before,
                              .in_width = across.input,
                              .out_width = across.output,
                              .channels = conv_.groups,
                              .zero = *args.input<uint8_t>(2),
                              .flip = stage_.in_flip(),
                              .weights = weights(),
                              .stage = stage_.SumStageOf(args)};
    auto* const padding = reinterpret_cast<uint8_t*>(scratch);
    std::fill_n(padding, pitch_, task.zero);
    for (int64_t line = piece.rows.begin; line < piece.rows.end; ++line) {
      const uint8_t* const image = args.input<uint8_t>() + line / down.output * down.input * pitch_;
      const int64_t top = line % down.output * down.stride - down.pad_before;
      for (int64_t tap = 0; tap < down.kernel; ++tap) {
        const int64_t y = top + tap;
        task.lines[tap] = y < 0 || y >= down.input ? padding : image + y * pitch_;
      }
      const Range pixels = {line * across.output, (line + 1) * across.output};
      task.out = args.output<char>() + pixels.begin * conv_.groups * task.stage.element_bytes();
      ConvolveByteDepthwise(task);
      stage_.epilogue().ApplyUnfused(args.inputs, pixels, {0, conv_.groups},
                                     static_cast<float*>(task.out));
    }
  }

  ConvParams conv_;
  QuantizedStage stage_;
  int64_t pitch_;
};

// The few products add up exactly in float32, so this widens each input line once and uses the
// float microkernel. Without VNNI, that is faster than pairing the taps in 16 bits.
class WideningKernel : public TaskKernel {
 public:
  WideningKernel(const Problem& problem, int64_t tasks, PackedWeights weights)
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
      FinishSums(Rows{scratch + sums_, across.output, conv_.groups}, conv_.groups, stage, out);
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

// A weight less its zero point. `index` is its place in the filter.
int WeightAt(const Problem& problem, int64_t channel, int64_t index) {
  const Tensor& zeros = problem.inputs[3].constant;
  return static_cast<int>(problem.inputs[1].constant.IntAt(index) -
                          zeros.IntAt(channel % zeros.type().elements()));
}

bool SuitsByteKernel(const Problem& problem) {
  const Shape& filter = problem.input(1).shape;
  const Tensor& zeros = problem.inputs[3].constant;
  if (ByteProductsSaturate() || filter[2] != filter[3] || filter[3] > ByteDepthwiseLine::kMaxSide) {
    return false;
  }
  // With any other zero point, a weight may need nine bits.
  const int middle = zeros.type().dtype == DType::kInt8 ? 0 : 128;
  for (int64_t i = 0; i < zeros.type().elements(); ++i) {
    if (zeros.IntAt(i) != middle) return false;
  }
  return true;
}

absl::StatusOr<PackedWeights> PackWords(const Problem& problem, const PrepareContext& context) {
  const int64_t channels = problem.input(1).shape[0];
  const int64_t side = problem.input(1).shape[3];
  const int64_t group = 4 * VectorLanes();
  const int64_t words = CeilDiv(side, kWordBytes);
  const int64_t floats = RoundUp(channels, group) * (1 + side * words);
  const auto pack = [&](float* packed) {
    std::fill_n(packed, floats, 0.0F);
    for (int64_t channel = 0; channel < channels; ++channel) {
      float* const own = packed + channel / group * group * (1 + side * words) + channel % group;
      int32_t sum = 0;
      for (int64_t tap = 0; tap < side * side; ++tap) {
        const int weight = WeightAt(problem, channel, channel * side * side + tap);
        const int64_t y = tap / side;
        float* const word = own + (1 + tap % side * words + y / kWordBytes) * group;
        reinterpret_cast<int8_t*>(word)[y % kWordBytes] = static_cast<int8_t>(weight);
        sum += weight;
      }
      std::memcpy(own, &sum, sizeof(sum));
    }
  };
  return PackedWeights::Get(problem.inputs[1].constant, "depthwise words", floats, context, pack);
}

absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem, int64_t tasks,
                                                const PrepareContext& context) {
  if (SuitsByteKernel(problem)) {
    ABSL_ASSIGN_OR_RETURN(PackedWeights weights, PackWords(problem, context));
    return std::make_unique<ByteKernel>(problem, tasks, std::move(weights));
  }
  const auto weight = [&](int64_t channel, int64_t index) {
    return static_cast<float>(WeightAt(problem, channel, index));
  };
  const std::string format =
      "depthwise less " + context.weights.IdentityOf(problem.inputs[3].constant);
  ABSL_ASSIGN_OR_RETURN(PackedWeights weights,
                        Depthwise::Pack(problem.inputs[1].constant, format, weight, context));
  return std::make_unique<WideningKernel>(problem, tasks, std::move(weights));
}

}  // namespace

void AddQuantizedDepthwiseVariants(const Problem& problem, int threads, Variants& variants) {
  if (!Depthwise::Supports(problem) || ConvParams(problem).window[0].dilation != 1) return;
  variants.push_back(
      {"quantized_depthwise(layout=nhwc)", 0,
       [&problem, tasks = Depthwise::TasksFor(problem, threads)](const PrepareContext& context) {
         return Prepare(problem, tasks, context);
       }});
}

}  // namespace opserve::gemm
