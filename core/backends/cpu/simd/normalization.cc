// Ops on the rows of the last axis: softmax, the norms and rotary embedding.

#include "core/backends/cpu/simd/provider.h"
#include "core/backends/cpu/simd/row_loops.h"
#include "core/backends/cpu/simd/vector_math.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"
#include "core/ops/fused.h"

namespace opserve::simd {
namespace {

// Calls row(offset) for each run of `length` elements of the output.
template <typename Row>
std::unique_ptr<Kernel> ForEachRow(const Problem& problem, int64_t length, Row row) {
  return MakeKernel([elements = problem.output().elements(), length, row](const KernelArgs& args) {
    ParallelFor(CeilDiv(elements, length), elements >= kParallelElements && elements > length,
                [&](int64_t task) {
                  const int64_t offset = task * length;
                  row(args, offset);
                });
    return absl::OkStatus();
  });
}

bool SupportsSoftmax(const Problem& problem, Layout layout) {
  return layout == Layout::kPlain &&
         ProductAfter(problem.input().shape, problem.attrs.Int("axis")) == 1;
}

std::unique_ptr<Kernel> PrepareSoftmax(const Problem& problem, Layout /*layout*/) {
  const int64_t length = problem.input().shape[problem.attrs.Int("axis")];
  return ForEachRow(problem, length, [length](const KernelArgs& args, int64_t offset) {
    SoftmaxRow(args.input<float>() + offset, args.output<float>() + offset, length);
  });
}

bool SupportsLayerNorm(const Problem& problem, Layout layout) {
  return layout == Layout::kPlain && std::ranges::all_of(problem.inputs, [](const Operand& input) {
           return input.type.dtype == DType::kFloat32;
         });
}

std::unique_ptr<Kernel> PrepareLayerNorm(const Problem& problem, Layout /*layout*/) {
  const int64_t length =
      ProductAfter(problem.input().shape, problem.attrs.Int("begin_norm_axis") - 1);
  const double epsilon = problem.attrs.Float("epsilon");
  const int residual = problem.Find("Residual");
  const int scale = problem.Find("Scale");
  const int bias = problem.Find("Bias");
  return ForEachRow(problem, length, [=](const KernelArgs& args, int64_t offset) {
    const float* in = args.input<float>() + offset;
    float* const out = args.output<float>() + offset;
    if (residual >= 0) {
      ApplyBinary(Pointwise::Kind::kAdd, in, args.input<float>(residual) + offset, out, length);
      in = out;
    }
    NormalizeRow(in, scale < 0 ? nullptr : args.input<float>(scale),
                 bias < 0 ? nullptr : args.input<float>(bias), epsilon, out, length);
  });
}

std::unique_ptr<Kernel> PrepareRmsNorm(const Problem& problem, Layout /*layout*/) {
  const int64_t length = problem.input().shape.back();
  const double epsilon = problem.attrs.Float("epsilon");
  const int scale = problem.Find("Scale");
  return ForEachRow(problem, length, [=](const KernelArgs& args, int64_t offset) {
    RmsNormalizeRow(args.input<float>() + offset, scale < 0 ? nullptr : args.input<float>(scale),
                    epsilon, args.output<float>() + offset, length);
  });
}

std::unique_ptr<Kernel> PrepareRotaryEmbedding(const Problem& problem, Layout /*layout*/) {
  const Shape shape = problem.input().shape;
  const Shape angles = problem.input(1).shape;
  return ForEachRow(problem, shape[3], [=](const KernelArgs& args, int64_t offset) {
    const int64_t at = AngleOffset(shape, angles, offset / shape[3]);
    RotateRow(args.input<float>() + offset, args.input<float>(1) + at, args.input<float>(2) + at,
              args.output<float>() + offset, shape[3] / 2);
  });
}

}  // namespace

void RegisterNormalizationKernels(KernelRegistry& registry) {
  Register(registry, "rms_norm", kFloat32Only, {"rms_norm", IsPlain, PrepareRmsNorm});
  Register(registry, "rotary_embedding", kFloat32Only,
           {"rotary_embedding", IsPlain, PrepareRotaryEmbedding});
  Register(registry, "softmax", kFloat32Only, {"softmax", SupportsSoftmax, PrepareSoftmax});
  for (const char* op : {"layer_norm", "residual_layer_norm"}) {
    Register(registry, op, kFloat32Only, {op, SupportsLayerNorm, PrepareLayerNorm, /*revision=*/2});
  }
  registry.Prefer("softmax", {Backend::kCpu});
}

}  // namespace opserve::simd
