// Pooling, softmax and layer normalisation.

#include <algorithm>

#include "core/backends/onednn/provider.h"
#include "core/backends/onednn/window_dims.h"
#include "core/ops/pool.h"

namespace opserve::onednn {
namespace {

constexpr dnnl::prop_kind kInference = dnnl::prop_kind::forward_inference;

// Rewrites the pooling as windows that all hold a cell and, if padding counts, are equally large.
bool MakeRegular(PoolParams& pool) {
  for (size_t i = 0; i < 2; ++i) {
    WindowAxis& axis = pool.window[i];
    if (pool.adaptive) {
      if (axis.input % axis.output != 0) return false;
      axis.kernel = axis.stride = axis.input / axis.output;
      continue;
    }
    const PoolParams::Range last = pool.RangeOf(i, axis.output - 1);
    if (axis.pad_before >= axis.kernel || last.begin == last.end) return false;
    if (!pool.max && !pool.exclusive && last.divisor != axis.kernel) return false;
    axis.pad_after = std::max<int64_t>(
        (axis.output - 1) * axis.stride + axis.kernel - axis.input - axis.pad_before, 0);
  }
  return true;
}

std::vector<Description> DescribePool(const Problem& problem, Layout layout) {
  PoolParams pool(problem);
  const bool global_average =
      pool.adaptive && !pool.max && ProductAfter(problem.output().shape, 1) == 1;
  // Our own kernel shares a global average better between threads.
  if (global_average || !MakeRegular(pool)) return {};
  const WindowDims dims(pool.window);
  if (!dims.modest) return {};
  const dnnl::algorithm average = pool.exclusive ? dnnl::algorithm::pooling_avg_exclude_padding
                                                 : dnnl::algorithm::pooling_avg_include_padding;
  const dnnl::memory::desc source = Memory(problem.input().shape, layout);
  const dnnl::memory::desc output = Memory(problem.output().shape, layout);
  return {{dnnl::pooling_forward::primitive_desc(
               Engine(), kInference, pool.max ? dnnl::algorithm::pooling_max : average, source,
               output, dims.strides, dims.kernel, dims.dilations, dims.before, dims.after,
               StrictAttributes(), /*allow_empty=*/true),
           TacticInLayout("", problem, layout),
           {{DNNL_ARG_SRC, 0, source}},
           output}};
}

template <dnnl::algorithm kAlgorithm>
std::vector<Description> DescribeSoftmax(const Problem& problem, Layout layout) {
  const dnnl::memory::desc memory = Memory(problem.input().shape, layout);
  return {{dnnl::softmax_forward::primitive_desc(Engine(), kInference, kAlgorithm, memory, memory,
                                                 static_cast<int>(problem.attrs.Int("axis")),
                                                 StrictAttributes(), /*allow_empty=*/true),
           TacticInLayout("", problem, layout),
           {{DNNL_ARG_SRC, 0, memory}},
           memory}};
}

std::vector<Description> DescribeLayerNorm(const Problem& problem, Layout layout) {
  if (layout != Layout::kPlain) return {};
  const Shape& shape = problem.input().shape;
  const int64_t rows = ProductBefore(shape, problem.attrs.Int("begin_norm_axis"));
  const int64_t size = Product(shape) / rows;
  const dnnl::memory::desc memory = Memory({rows, size});
  Description description{.tactic = TacticInLayout("", problem, layout),
                          .inputs = {{DNNL_ARG_SRC, 0, memory}},
                          .output = memory};
  dnnl::normalization_flags flags = dnnl::normalization_flags::none;
  if (const int scale = problem.Find("Scale"); scale >= 0) {
    flags |= dnnl::normalization_flags::use_scale;
    description.inputs.push_back({DNNL_ARG_SCALE, scale, Memory({size})});
  }
  if (const int bias = problem.Find("Bias"); bias >= 0) {
    flags |= dnnl::normalization_flags::use_shift;
    description.inputs.push_back({DNNL_ARG_SHIFT, bias, Memory({size})});
  }
  description.implementations = dnnl::layer_normalization_forward::primitive_desc(
      Engine(), kInference, memory, memory, static_cast<float>(problem.attrs.Float("epsilon")),
      flags, StrictAttributes(), /*allow_empty=*/true);
  return {description};
}

}  // namespace

void RegisterReductionKernels(KernelRegistry& registry) {
  Register(registry, "pool2d", {"pool", DescribePool});
  Register(registry, "softmax", {"softmax", DescribeSoftmax<dnnl::algorithm::softmax_accurate>});
  Register(registry, "log_softmax", {"log_softmax", DescribeSoftmax<dnnl::algorithm::softmax_log>});
  Register(registry, "layer_norm", {"layer_norm", DescribeLayerNorm});
}

}  // namespace opserve::onednn
