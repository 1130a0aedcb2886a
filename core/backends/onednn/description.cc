#include "core/backends/onednn/description.h"

#include <algorithm>

#include "absl/base/no_destructor.h"

namespace opserve::onednn {
namespace {

using Algorithm = dnnl::algorithm;
using Kind = Pointwise::Kind;
using Tag = dnnl::memory::format_tag;

constexpr size_t kMaxPostOps = 8;

// Our alpha and beta mean what oneDNN's do, except for swish.
Algorithm AlgorithmOf(const Pointwise& step) {
  if (step.reversed) return Algorithm::undef;
  switch (step.kind) {
    case Kind::kAbs:
      return Algorithm::eltwise_abs;
    case Kind::kClip:
      return Algorithm::eltwise_clip;
    case Kind::kElu:
      return Algorithm::eltwise_elu;
    case Kind::kGelu:
      return Algorithm::eltwise_gelu_erf;
    case Kind::kGeluTanh:
      return Algorithm::eltwise_gelu_tanh;
    case Kind::kHardSigmoid:
      return Algorithm::eltwise_hardsigmoid;
    case Kind::kHardSwish:
      return Algorithm::eltwise_hardswish;
    case Kind::kLeakyRelu:
    case Kind::kRelu:
      return Algorithm::eltwise_relu;
    case Kind::kLinear:
      return Algorithm::eltwise_linear;
    case Kind::kMish:
      return Algorithm::eltwise_mish;
    case Kind::kSigmoid:
      return Algorithm::eltwise_logistic;
    case Kind::kSwish:
      return Algorithm::eltwise_swish;
    case Kind::kTanh:
      return Algorithm::eltwise_tanh;
    case Kind::kAdd:
      return Algorithm::binary_add;
    case Kind::kMul:
      return Algorithm::binary_mul;
    case Kind::kSub:
      return Algorithm::binary_sub;
    default:  // The rest magnify rounding errors so much that no tactic could be verified.
      return Algorithm::undef;
  }
}

}  // namespace

const dnnl::engine& Engine() {
  static const absl::NoDestructor<dnnl::engine> engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

dnnl::memory::desc Memory(const Shape& shape, Layout layout) {
  if (layout == Layout::kPlain) return StridedMemory(shape, RowMajorStrides(shape));
  const Tag blocked = layout == Layout::kBlocked8 ? Tag::nChw8c : Tag::nChw16c;
  return {shape, dnnl::memory::data_type::f32,
          layout == Layout::kChannelsLast ? Tag::nhwc : blocked};
}

dnnl::memory::desc StridedMemory(const Shape& shape, const Shape& strides) {
  return {shape, dnnl::memory::data_type::f32, strides};
}

dnnl::memory::desc AnyMemory(const Shape& shape) {
  return {shape, dnnl::memory::data_type::f32, Tag::any};
}

dnnl::primitive_attr StrictAttributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  // Set in spite of being the default, which an environment variable can change.
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  attributes.set_deterministic(true);
  return attributes;
}

bool SupportsEpilogue(const Problem& problem, size_t axis) {
  const Shape& shape = problem.output().shape;
  Shape along_axis(shape.size(), 1);
  along_axis[axis] = shape[axis];
  return problem.epilogue.size() <= kMaxPostOps &&
         std::ranges::all_of(problem.epilogue, [&](const Pointwise& step) {
           if (AlgorithmOf(step) == Algorithm::undef) return false;
           const Shape& operand = problem.input(step.operand).shape;
           return !step.binary() || operand == shape || operand == along_axis;
         });
}

dnnl::primitive_attr AddEpilogue(const Problem& problem, std::span<const Pointwise> steps,
                                 Description& description) {
  dnnl::post_ops post_ops;
  for (const Pointwise& step : steps) {
    if (!step.binary()) {
      post_ops.append_eltwise(AlgorithmOf(step),
                              step.kind == Kind::kSwish ? 1 : static_cast<float>(step.alpha),
                              static_cast<float>(step.beta));
      continue;
    }
    const Shape& shape = problem.input(step.operand).shape;
    const bool whole = shape == problem.output().shape;
    description.tactic.inputs[step.operand] =
        whole ? description.tactic.outputs[0] : Layout::kPlain;
    // The output's dimensions may have been merged.
    Shape dims = description.output.get_dims();
    if (dims.size() == shape.size()) dims = shape;
    if (dims.size() != shape.size()) dims.front() = 1;
    const dnnl::memory::desc memory = whole ? description.output : Memory(dims);
    description.inputs.push_back(
        {DNNL_ARG_ATTR_MULTIPLE_POST_OP(post_ops.len()) | DNNL_ARG_SRC_1, step.operand, memory});
    post_ops.append_binary(AlgorithmOf(step), memory);
  }
  dnnl::primitive_attr attributes = StrictAttributes();
  attributes.set_post_ops(post_ops);
  return attributes;
}

}  // namespace opserve::onednn
