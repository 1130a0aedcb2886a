// Squeeze-and-excite from the image to its gate, in one step.

#include <algorithm>
#include <span>

#include "core/backends/cpu/simd/channel_means.h"
#include "core/backends/cpu/simd/products.h"
#include "core/backends/cpu/simd/provider.h"
#include "core/backends/cpu/simd/vector_math.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"
#include "core/ops/fused.h"

namespace opserve::simd {
namespace {

class GateKernel : public Kernel {
 public:
  GateKernel(const Problem& problem, Layout layout)
      : means_(problem.input().shape, layout),
        samples_(problem.input().shape[0]),
        channels_(problem.input().shape[1]),
        hidden_(problem.input(1).shape[0]),
        activation_(GateActivation(problem.attrs)),
        epilogue_(problem.epilogue),
        parallel_(samples_ * channels_ * hidden_ >= kParallelElements) {}

  size_t scratch_bytes() const override {
    return (means_.scratch_floats() + Padded(channels_) + Padded(hidden_)) * sizeof(float);
  }

  absl::Status Run(const KernelArgs& args) const override {
    auto* const means = static_cast<float*>(args.scratch);
    float* const hidden = means + Padded(channels_);
    means_.Compute(args.input<float>(), hidden + Padded(hidden_), means);
    FullyConnected(means, channels_, args.input<float>(1), args.input<float>(2), {&activation_, 1},
                   hidden, hidden_);
    FullyConnected(hidden, hidden_, args.input<float>(3), args.input<float>(4), epilogue_,
                   args.output<float>(), channels_);
    return absl::OkStatus();
  }

 private:
  int64_t Padded(int64_t length) const { return RoundUp(samples_ * length, kLineFloats); }

  void FullyConnected(const float* in, int64_t inputs, const float* filter, const float* bias,
                      std::span<const Pointwise> steps, float* out, int64_t outputs) const {
    ParallelFor(CeilDiv(outputs, kLineFloats), parallel_, [&](int64_t task) {
      const int64_t first = task * kLineFloats;
      const int64_t count = std::min(kLineFloats, outputs - first);
      DotProducts(in, samples_, filter + first * inputs, count, inputs, bias + first, out + first,
                  outputs);
      for (int64_t sample = 0; sample < samples_; ++sample) {
        float* const results = out + sample * outputs + first;
        for (const Pointwise& step : steps) ApplyUnary(step, results, results, count);
      }
    });
  }

  ChannelMeans means_;
  int64_t samples_;
  int64_t channels_;
  int64_t hidden_;
  Pointwise activation_;
  Epilogue epilogue_;
  bool parallel_;
};

bool Supports(const Problem& problem, Layout /*layout*/) {
  return std::ranges::all_of(
      problem.epilogue, [](const Pointwise& step) { return !step.binary() && IsVectorized(step); });
}

std::unique_ptr<Kernel> Prepare(const Problem& problem, Layout layout) {
  return std::make_unique<GateKernel>(problem, layout);
}

}  // namespace

void RegisterGateKernels(KernelRegistry& registry) {
  Register(registry, "channel_gate", kFloat32Only,
           {.name = "channel_gate", .supports = Supports, .prepare = Prepare, .fuses = true});
}

}  // namespace opserve::simd
