#include "core/backends/cuda/kernels/attention.h"

#include <algorithm>

#include "core/backends/cuda/kernels/provider.h"
#include "core/ops/attention.h"

namespace opserve::cuda {
namespace {

HeadMatrices MatricesOf(const AttentionParams::Source& source) {
  return {nullptr, source.offset, source.batch, source.head, source.row};
}

bool IsPacked(const AttentionParams& params) {
  int64_t bits = params.depth | params.value_depth;
  for (const AttentionParams::Source& source : {params.q, params.k, params.v}) {
    bits |= source.offset | source.batch | source.row | source.head;
  }
  return bits % AttentionArgs::kLoadWidth == 0;
}

KernelOr Prepare(const Problem& problem, Layout /*layout*/, const PrepareContext& /*context*/) {
  const AttentionParams params(problem);
  AttentionArgs attention{.dtype = problem.dtype(),
                          .packed = IsPacked(params),
                          .causal = params.causal,
                          .zero_nan_rows = params.zero_nan_rows,
                          .scale = static_cast<float>(params.scale),
                          .batch = params.batch,
                          .heads = params.heads,
                          .group = params.group,
                          .queries = params.queries,
                          .keys = params.keys,
                          .depth = params.depth,
                          .value_depth = params.value_depth,
                          .q = MatricesOf(params.q),
                          .k = MatricesOf(params.k),
                          .v = MatricesOf(params.v)};
  if (params.mask >= 0) {
    const Shape strides = BroadcastStrides(problem.input(params.mask).shape);
    attention.mask = {nullptr, 0, strides[0], strides[1], strides[2]};
    attention.mask_column_stride = strides[3];
  }
  if (params.keep >= 0) {
    const Shape strides = BroadcastStrides(problem.input(params.keep).shape);
    attention.keep = {nullptr, 0, strides[0], strides[1], strides[2]};
    attention.keep_column_stride = strides[3];
  }
  return MakeLauncher([attention, params](const KernelArgs& args, const Launch& launch) {
    AttentionArgs bound = attention;
    bound.q.data = args.inputs[params.q.input];
    bound.k.data = args.inputs[params.k.input];
    bound.v.data = args.inputs[params.v.input];
    if (params.mask >= 0) bound.mask.data = args.inputs[params.mask];
    if (params.keep >= 0) bound.keep.data = args.inputs[params.keep];
    if (params.lengths >= 0) bound.lengths = args.input<int32_t>(params.lengths);
    bound.output = args.outputs[0];
    LaunchAttention(launch, bound);
  });
}

}  // namespace

void AddAttentionKernels(KernelList& list) {
  Add(list, "attention", kGpuFloats,
      {.name = "attention", .supports = InPlainLayout, .prepare = Prepare, .revision = 2});
}

}  // namespace opserve::cuda
