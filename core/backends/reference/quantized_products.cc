#include "core/ops/quantized_products.h"

#include <array>
#include <cmath>

#include "core/backends/reference/provider.h"
#include "core/kernel/interruption.h"
#include "core/ops/conv.h"

namespace opserve::reference {
namespace {

// One factor, less its zero point. Threads may share it.
class Factor {
 public:
  Factor(const Problem& problem, const KernelArgs& args, size_t input)
      : flip_(problem.input(input).dtype == DType::kInt8 ? 0x80 : 0),
        values_(args.input<uint8_t>(input)),
        zeros_(args.input<uint8_t>(input + 2)),
        zero_step_(problem.input(input + 2).elements() > 1 ? 1 : 0) {}

  // Flipping the sign bit adds 128 to both.
  int At(int64_t index, int64_t channel = 0) const {
    return (values_[index] ^ flip_) - (zeros_[channel * zero_step_] ^ flip_);
  }

 private:
  int flip_;
  const uint8_t* values_;
  const uint8_t* zeros_;
  int64_t zero_step_;
};

void StoreSum(const Problem& problem, const QuantizedParams& p, const KernelArgs& args,
              int64_t index, int64_t channel, int64_t sum) {
  const Writer out(problem, args);
  const auto wrapped =
      static_cast<int32_t>(sum + (p.bias < 0 ? 0 : args.input<int32_t>(p.bias)[channel]));
  if (p.scale < 0) return out.SetInt(index, wrapped);
  const float scaled =
      static_cast<float>(wrapped) * args.input<float>(p.scale)[p.scale_by_column ? channel : 0];
  if (p.out_zero < 0) return out.SetFloat(index, scaled);
  const double steps = std::nearbyint(scaled) + Reader(problem, args, p.out_zero).Float(0);
  out.SetFloat(index, std::fmin(std::fmax(steps, p.low), p.high));
}

absl::Status QuantizedMatmul(const Problem& problem, const KernelArgs& args) {
  const QuantizedParams params(problem);
  const Factor x(problem, args, 0);
  const Factor y(problem, args, 1);
  const int64_t depth = problem.input(1).shape[0];
  const int64_t columns = problem.input(1).shape[1];
  return InterruptibleFor(problem.output().elements(), depth, [&](int64_t i) {
    const int64_t row = i / columns;
    const int64_t column = i % columns;
    int64_t sum = 0;
    for (int64_t k = 0; k < depth; ++k) {
      sum += int64_t{x.At(row * depth + k)} * y.At(k * columns + column, column);
    }
    StoreSum(problem, params, args, i, column, sum);
  });
}

absl::Status QuantizedConv(const Problem& problem, const KernelArgs& args) {
  const QuantizedParams params(problem);
  const ConvParams conv(problem);
  const WindowAxis& down = conv.window[0];
  const WindowAxis& across = conv.window[1];
  const Factor x(problem, args, 0);
  const Factor w(problem, args, 1);
  const int64_t outputs = conv.groups * conv.group_outputs;
  const int64_t taps = down.kernel * across.kernel;
  const int64_t plane = down.input * across.input;
  return InterruptibleFor(problem.output().elements(), taps * conv.group_inputs, [&](int64_t i) {
    const int64_t channel = i / across.output / down.output % outputs;
    const int64_t sample = i / across.output / down.output / outputs;
    const int64_t first = (sample * conv.groups + channel / conv.group_outputs) * conv.group_inputs;
    int64_t sum = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t row = i / across.output % down.output * down.stride - down.pad_before +
                          tap / across.kernel * down.dilation;
      const int64_t column = i % across.output * across.stride - across.pad_before +
                             tap % across.kernel * across.dilation;
      if (row < 0 || row >= down.input || column < 0 || column >= across.input) continue;
      for (int64_t c = 0; c < conv.group_inputs; ++c) {
        sum += int64_t{x.At((first + c) * plane + row * across.input + column)} *
               w.At((channel * conv.group_inputs + c) * taps + tap, channel);
      }
    }
    StoreSum(problem, params, args, i, channel, sum);
  });
}

absl::Status BlockwiseMatmul(const Problem& problem, const KernelArgs& args) {
  const BlockwiseParams p(problem);
  return InterruptibleFor(p.rows * p.columns, p.depth, [&](int64_t i) {
    const float* const row = args.input<float>() + i / p.columns * p.depth;
    const int64_t column = i % p.columns;
    double sum = 0;
    for (int64_t first = 0, at = column; first < p.depth; first += p.block, at += p.columns) {
      const double zero = args.input<float>(3)[p.one_zero ? 0 : at];
      for (int64_t k = first; k < std::min(first + p.block, p.depth); ++k) {
        sum += row[k] * ((p.At(args.inputs[1], k, column) - zero) * args.input<float>(2)[at]);
      }
    }
    args.output<float>()[i] = static_cast<float>(sum);
  });
}

}  // namespace

void RegisterQuantizedProductKernels(KernelRegistry& registry) {
  constexpr std::array kBytes = {DType::kInt8, DType::kUInt8};
  Register(registry, "quantized_matmul", kBytes, QuantizedMatmul);
  Register(registry, "quantized_conv2d", kBytes, QuantizedConv);
  Register(registry, "blockwise_matmul", std::array{DType::kFloat32}, BlockwiseMatmul);
}

}  // namespace opserve::reference
