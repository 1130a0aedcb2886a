#include "core/ops/fused.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "core/backends/reference/fused.h"
#include "core/backends/reference/provider.h"

namespace opserve::reference {
namespace {

// One output of the 1x1 convolution whose filter and bias are inputs `filter` and the next.
double FullyConnected(const Problem& problem, const KernelArgs& args, size_t filter, int64_t output,
                      std::span<const double> in) {
  double sum = Reader(problem, args, filter + 1).Float(output);
  for (int64_t i = 0; i < std::ssize(in); ++i) {
    sum += in[i] * Reader(problem, args, filter).Float(output * std::ssize(in) + i);
  }
  return sum;
}

absl::Status ChannelGate(const Problem& problem, const KernelArgs& args) {
  const Shape& shape = problem.input().shape;
  const int64_t pixels = shape[2] * shape[3];
  const Pointwise activation = GateActivation(problem.attrs);
  const std::span means(static_cast<double*>(args.scratch), shape[1]);
  const std::span hidden(means.data() + shape[1], problem.input(1).shape[0]);
  const Reader in(problem, args);
  for (int64_t first = 0; first < shape[0] * shape[1]; first += shape[1]) {
    for (int64_t c = 0; c < shape[1]; ++c) {
      double sum = 0;
      for (int64_t i = 0; i < pixels; ++i) sum += in.Float((first + c) * pixels + i);
      means[c] = sum / static_cast<double>(pixels);
    }
    for (int64_t i = 0; i < std::ssize(hidden); ++i) {
      hidden[i] = ApplyUnary(activation, FullyConnected(problem, args, 1, i, means));
    }
    for (int64_t c = 0; c < shape[1]; ++c) {
      Writer(problem, args).SetFloat(first + c, FullyConnected(problem, args, 3, c, hidden));
    }
  }
  return absl::OkStatus();
}

size_t GateBytes(const Problem& problem) {
  return (problem.input(1).shape[0] + problem.input(1).shape[1]) * sizeof(double);
}

absl::Status Interleave(const Problem& problem, const KernelArgs& args) {
  const Shape& shape = problem.input().shape;
  const int64_t pieces = std::ssize(problem.inputs);
  const size_t plane = shape[2] * shape[3] * SizeOf(problem.dtype());
  for (int64_t sample = 0; sample < shape[0]; ++sample) {
    int64_t next = 0;
    for (size_t output = 0; output < problem.outputs.size(); ++output) {
      const int64_t channels = problem.outputs[output].shape[1];
      for (int64_t c = 0; c < channels; ++c, ++next) {
        std::copy_n(args.input<char>(next % pieces) + (sample * shape[1] + next / pieces) * plane,
                    plane, args.output<char>(output) + (sample * channels + c) * plane);
      }
    }
  }
  return absl::OkStatus();
}

absl::Status ConcatEnlarged(const Problem& problem, const KernelArgs& args) {
  const Shape& to = problem.output().shape;
  const size_t size = SizeOf(problem.dtype());
  char* out = args.output<char>();
  for (int64_t sample = 0; sample < to[0]; ++sample) {
    for (size_t piece = 0; piece < problem.inputs.size(); ++piece) {
      const Shape& from = problem.input(piece).shape;
      for (int64_t line = 0; line < from[1] * to[2]; ++line) {
        const int64_t row = sample * from[1] * from[2] + line / (to[2] / from[2]);
        for (int64_t x = 0; x < to[3]; ++x) {
          const int64_t source = row * from[3] + x / (to[3] / from[3]);
          out = std::copy_n(args.input<char>(piece) + source * size, size, out);
        }
      }
    }
  }
  return absl::OkStatus();
}

absl::Status RmsNorm(const Problem& problem, const KernelArgs& args) {
  const int64_t length = problem.input().shape.back();
  const Reader in(problem, args);
  const int scale = problem.Find("Scale");
  for (int64_t first = 0; first < problem.input().elements(); first += length) {
    double squares = 0;
    for (int64_t i = 0; i < length; ++i) squares += in.Float(first + i) * in.Float(first + i);
    const double root =
        std::sqrt(squares / static_cast<double>(length) + problem.attrs.Float("epsilon"));
    for (int64_t i = 0; i < length; ++i) {
      const double factor = scale < 0 ? 1 : Reader(problem, args, scale).Float(i);
      Writer(problem, args).SetFloat(first + i, in.Float(first + i) / root * factor);
    }
  }
  return absl::OkStatus();
}

absl::Status RotaryEmbedding(const Problem& problem, const KernelArgs& args) {
  const Shape& shape = problem.input().shape;
  const int64_t half = shape[3] / 2;
  const Reader in(problem, args);
  for (int64_t i = 0; i < problem.input().elements(); ++i) {
    const int64_t column = i % shape[3];
    const int64_t angle = AngleOffset(shape, problem.input(1).shape, i / shape[3]) + column;
    const double other = column < half ? -in.Float(i + half) : in.Float(i - half);
    Writer(problem, args)
        .SetFloat(i, in.Float(i) * Reader(problem, args, 1).Float(angle) +
                         other * Reader(problem, args, 2).Float(angle));
  }
  return absl::OkStatus();
}

}  // namespace

void RegisterFusedKernels(KernelRegistry& registry) {
  Register(registry, "rms_norm", kFloatDTypes, RmsNorm);
  Register(registry, "rotary_embedding", kFloatDTypes, RotaryEmbedding);
  Register(registry, "channel_gate", kFloatDTypes, ChannelGate, GateBytes);
  Register(registry, "interleave", kAllDTypes, Interleave);
  Register(registry, "concat_enlarged", kAllDTypes, ConcatEnlarged);
}

}  // namespace opserve::reference
