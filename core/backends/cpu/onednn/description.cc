#include "core/backends/cpu/onednn/description.h"

#include <algorithm>
#include <array>
#include <memory>

#include "absl/base/no_destructor.h"
#include "core/backends/cpu/simd/pointwise.h"

namespace opserve::onednn {
namespace {

using Algorithm = dnnl::algorithm;
using Kind = Pointwise::Kind;
using Tag = dnnl::memory::format_tag;

constexpr size_t kMaxPostOps = 8;

// Only arithmetic becomes a post-op. oneDNN's activations turn NaN into a number, and some are
// inaccurate for large inputs.
Algorithm AlgorithmOf(const Pointwise& step) {
  switch (step.kind) {
    case Kind::kLinear:
      return Algorithm::eltwise_linear;
    case Kind::kAdd:
      return Algorithm::binary_add;
    case Kind::kMul:
      return Algorithm::binary_mul;
    case Kind::kSub:
      return Algorithm::binary_sub;
    default:
      return Algorithm::undef;
  }
}

bool IsPostOp(const Pointwise& step) { return AlgorithmOf(step) != Algorithm::undef; }

// Other functions magnify rounding errors so much that no tactic could be verified.
bool IsActivation(const Pointwise& step) {
  using enum Pointwise::Kind;
  constexpr std::array kKinds = {kAbs,         kClip,      kElu,       kGelu, kGeluTanh,
                                 kHardSigmoid, kHardSwish, kLeakyRelu, kMish, kRelu,
                                 kSigmoid,     kSwish,     kTanh};
  return std::ranges::count(kKinds, step.kind) > 0;
}

// The last steps of a problem, as a pointwise op on its output.
struct Tail {
  Tail(const Problem& whole, std::span<const Pointwise> steps)
      : problem{.inputs = {{"X", whole.output()}}, .outputs = whole.outputs, .pointwise = true} {
    for (Pointwise step : std::span(std::ranges::find_if_not(steps, IsPostOp), steps.end())) {
      if (step.binary()) {
        operands.push_back(step.operand);
        problem.inputs.push_back({kEpilogueSlot, whole.input(step.operand)});
        step.operand = static_cast<int>(operands.size());
      }
      problem.epilogue.push_back(step);
    }
  }

  Problem problem;
  std::vector<int> operands;  // Their positions among the whole problem's inputs.
};

void AddTail(const Tail& tail, Description& description) {
  const Layout layout = description.tactic.outputs[0];
  const std::shared_ptr<const Kernel> chain = simd::PrepareChain(tail.problem, layout);
  description.postprocess = [chain, operands = tail.operands](const KernelArgs& args) {
    std::vector<const void*> inputs = {args.outputs[0]};
    for (const int operand : operands) inputs.push_back(args.inputs[operand]);
    return chain->Run({inputs, args.outputs, nullptr, args.stream});
  };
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
  // Strict is the default, but an environment variable can change the default.
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  attributes.set_deterministic(true);
  return attributes;
}

bool SupportsEpilogue(const Problem& problem, size_t axis) {
  const Shape& shape = problem.output().shape;
  Shape along_axis(shape.size(), 1);
  along_axis[axis] = shape[axis];
  return problem.epilogue.size() <= kMaxPostOps &&
         simd::SupportsChain(Tail(problem, problem.epilogue).problem) &&
         std::ranges::all_of(problem.epilogue, [&](const Pointwise& step) {
           if (step.reversed || !(IsPostOp(step) || IsActivation(step))) return false;
           const Shape& operand = problem.input(step.operand).shape;
           return !step.binary() || operand == shape || operand == along_axis;
         });
}

dnnl::primitive_attr AddEpilogue(const Problem& problem, std::span<const Pointwise> steps,
                                 Description& description) {
  dnnl::post_ops post_ops;
  for (const Pointwise& step : steps) {
    if (step.binary()) {
      const bool whole = problem.input(step.operand).shape == problem.output().shape;
      description.tactic.inputs[step.operand] =
          whole ? description.tactic.outputs[0] : Layout::kPlain;
    }
  }
  const Tail tail(problem, steps);
  if (!tail.problem.epilogue.empty()) AddTail(tail, description);
  for (const Pointwise& step : steps.first(steps.size() - tail.problem.epilogue.size())) {
    if (!step.binary()) {
      post_ops.append_eltwise(AlgorithmOf(step), static_cast<float>(step.alpha),
                              static_cast<float>(step.beta));
      continue;
    }
    const Shape& shape = problem.input(step.operand).shape;
    const bool whole = shape == problem.output().shape;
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
