#include "core/ops/conv.h"

#include <utility>

#include "core/backends/cpu/onednn/provider.h"
#include "core/backends/cpu/onednn/window_dims.h"

namespace opserve::onednn {
namespace {

// oneDNN's dimensions are [groups, outputs, inputs, height, width] in both directions.
dnnl::memory::desc StoredFilter(const ConvParams& conv) {
  Shape shape = {conv.groups, conv.group_outputs, conv.group_inputs, conv.window[0].kernel,
                 conv.window[1].kernel};
  Shape strides = RowMajorStrides(shape);
  if (conv.transposed) {
    strides[1] = strides[2];
    strides[2] *= conv.group_outputs;
  }
  if (conv.groups == 1) {
    shape.erase(shape.begin());
    strides.erase(strides.begin());
  }
  return StridedMemory(shape, strides);
}

Description DescribeOne(const Problem& problem, const ConvParams& conv, const WindowDims& dims,
                        Layout source_layout, Layout layout) {
  const dnnl::memory::desc source = Memory(problem.input().shape, source_layout);
  const dnnl::memory::desc filter = StoredFilter(conv);
  Description description{.tactic = TacticInLayout("", problem, Layout::kPlain),
                          .inputs = {{DNNL_ARG_SRC, 0, source}},
                          .output = Memory(problem.output().shape, layout),
                          .weights = Binding{DNNL_ARG_WEIGHTS, 1, filter}};
  description.tactic.inputs[0] = source_layout;
  description.tactic.outputs[0] = layout;
  dnnl::memory::desc bias;
  if (conv.bias >= 0) {
    bias = Memory(problem.input(conv.bias).shape);
    description.inputs.push_back({DNNL_ARG_BIAS, conv.bias, bias});
  }
  const dnnl::primitive_attr attributes = AddEpilogue(problem, problem.epilogue, description);
  const auto create = [&]<typename Primitive>(std::type_identity<Primitive>,
                                              dnnl::algorithm algorithm) {
    description.implementations = typename Primitive::primitive_desc(
        Engine(), dnnl::prop_kind::forward_inference, algorithm, source,
        AnyMemory(filter.get_dims()), bias, description.output, dims.strides, dims.dilations,
        dims.before, dims.after, attributes, /*allow_empty=*/true);
  };
  if (conv.transposed) {
    create(std::type_identity<dnnl::deconvolution_forward>(),
           dnnl::algorithm::deconvolution_direct);
  } else {
    create(std::type_identity<dnnl::convolution_forward>(), dnnl::algorithm::convolution_direct);
  }
  return description;
}

std::vector<Description> Describe(const Problem& problem, Layout layout) {
  const ConvParams conv(problem);
  WindowDims dims(conv.window);
  if (!dims.within_limits) return {};
  for (size_t i = 0; conv.transposed && i < 2; ++i) {
    // oneDNN has no output padding, so express it by cropping less from the end.
    const WindowAxis& axis = conv.window[i];
    dims.after[i] = (axis.input - 1) * axis.stride + axis.extent() - axis.pad_before - axis.output;
  }
  std::vector<Description> descriptions;
  const Shape& image = problem.input().shape;
  if (Fits(layout, image)) descriptions.push_back(DescribeOne(problem, conv, dims, layout, layout));
  // oneDNN has kernels for a network's first layer that read a plain picture.
  if (layout != Layout::kPlain && image[1] < 8) {
    descriptions.push_back(DescribeOne(problem, conv, dims, Layout::kPlain, layout));
  }
  return descriptions;
}

bool CanFuse(const Problem& problem) { return SupportsEpilogue(problem, 1); }

}  // namespace

void RegisterConvKernels(KernelRegistry& registry) {
  Register(registry, "conv2d", {"conv", Describe, CanFuse});
  Register(registry, "conv2d_transpose", {"conv_transpose", Describe, CanFuse});
}

}  // namespace opserve::onednn
