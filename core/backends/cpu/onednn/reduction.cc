// Average pooling and softmax. oneDNN's max pooling skips NaN, and its layer norm overflows and
// loses a row with a large mean, so those two are left to our own kernels.

#include <algorithm>
#include <cmath>

#include "core/backends/cpu/onednn/provider.h"
#include "core/backends/cpu/onednn/window_dims.h"
#include "core/backends/cpu/simd/vector_reductions.h"
#include "core/kernel/parallel.h"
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
    if (!pool.exclusive && last.divisor != axis.kernel) return false;
    axis.pad_after = std::max<int64_t>(
        (axis.output - 1) * axis.stride + axis.kernel - axis.input - axis.pad_before, 0);
  }
  return true;
}

std::vector<Description> DescribePool(const Problem& problem, Layout layout) {
  PoolParams pool(problem);
  const bool global_average = pool.adaptive && ProductAfter(problem.output().shape, 1) == 1;
  // Our own kernel shares a global average better between threads.
  if (pool.max || global_average || !MakeRegular(pool)) return {};
  const WindowDims dims(pool.window);
  if (!dims.within_limits) return {};
  const dnnl::algorithm average = pool.exclusive ? dnnl::algorithm::pooling_avg_exclude_padding
                                                 : dnnl::algorithm::pooling_avg_include_padding;
  const dnnl::memory::desc source = Memory(problem.input().shape, layout);
  const dnnl::memory::desc output = Memory(problem.output().shape, layout);
  return {{dnnl::pooling_forward::primitive_desc(
               Engine(), kInference, average, source, output, dims.strides, dims.kernel,
               dims.dilations, dims.before, dims.after, StrictAttributes(), /*allow_empty=*/true),
           TacticInLayout("", problem, layout),
           {{DNNL_ARG_SRC, 0, source}},
           output}};
}

// A NaN or a positive infinity must make its whole softmax line NaN, but oneDNN gives numbers for
// the rest of the line.
void PropagateNans(const Shape& shape, int64_t axis, Layout layout, const float* in, float* out) {
  const int64_t count = Product(shape);
  if (simd::MaxOf(in, count) < INFINITY) return;
  const int64_t inner = ProductAfter(shape, axis);
  const int64_t span = shape[axis] * inner;
  const int64_t pixels = layout == Layout::kPlain ? 1 : shape[2] * shape[3];
  const int64_t lanes = layout == Layout::kPlain ? 1 : Lanes(layout, shape[1]);
  const auto position = [&](int64_t index) {
    const int64_t plane = index / pixels;
    return (plane / lanes * pixels + index % pixels) * lanes + plane % lanes;
  };
  ParallelFor(count / shape[axis], [&](int64_t line) {
    const int64_t begin = line / inner * span + line % inner;
    bool has_nan = false;
    for (int64_t i = begin; i < begin + span; i += inner) has_nan |= !(in[position(i)] < INFINITY);
    for (int64_t i = begin; has_nan && i < begin + span; i += inner) out[position(i)] = NAN;
  });
}

template <dnnl::algorithm kAlgorithm>
std::vector<Description> DescribeSoftmax(const Problem& problem, Layout layout) {
  const Shape& shape = problem.input().shape;
  const int64_t axis = problem.attrs.Int("axis");
  const dnnl::memory::desc memory = Memory(shape, layout);
  return {{.implementations = dnnl::softmax_forward::primitive_desc(
               Engine(), kInference, kAlgorithm, memory, memory, static_cast<int>(axis),
               StrictAttributes(), /*allow_empty=*/true),
           .tactic = TacticInLayout("", problem, layout),
           .inputs = {{DNNL_ARG_SRC, 0, memory}},
           .output = memory,
           .postprocess = [shape, axis, layout](const KernelArgs& args) {
             PropagateNans(shape, axis, layout, args.input<float>(), args.output<float>());
             return absl::OkStatus();
           }}};
}

}  // namespace

void RegisterReductionKernels(KernelRegistry& registry) {
  Register(registry, "pool2d", {"pool", DescribePool});
  Register(registry, "softmax", {"softmax", DescribeSoftmax<dnnl::algorithm::softmax_accurate>});
  Register(registry, "log_softmax", {"log_softmax", DescribeSoftmax<dnnl::algorithm::softmax_log>});
}

}  // namespace opserve::onednn
