#include "core/ops/matmul.h"

#include "core/backends/cpu/onednn/provider.h"

namespace opserve::onednn {
namespace {

// Treats a batch of row-major matrices as one tall matrix.
Shape Stacked(const Shape& shape) { return {Product(shape) / shape.back(), shape.back()}; }

std::vector<Description> Describe(const Problem& problem, Layout layout) {
  if (layout != Layout::kPlain) return {};
  auto [x, y] = MatmulParams(problem);
  Shape shape = problem.output().shape;
  const auto batch_rank = static_cast<int64_t>(shape.size()) - 2;
  if (ProductBefore(y.shape, batch_rank) == 1 && !problem.attrs.Bool("trans_x")) {
    x = {Stacked(x.shape), {x.shape.back(), 1}};
    y.shape.erase(y.shape.begin(), y.shape.begin() + batch_rank);
    y.strides.erase(y.strides.begin(), y.strides.begin() + batch_rank);
    shape = Stacked(shape);
  }
  const dnnl::memory::desc source = StridedMemory(x.shape, x.strides);
  const dnnl::memory::desc stored = StridedMemory(y.shape, y.strides);
  Description description{.tactic = TacticInLayout("", problem, layout),
                          .inputs = {{DNNL_ARG_SRC, 0, source}},
                          .output = Memory(shape),
                          .weights = Binding{DNNL_ARG_WEIGHTS, 1, stored}};
  std::span<const Pointwise> steps = problem.epilogue;
  dnnl::memory::desc bias;
  if (!steps.empty() && steps[0].kind == Pointwise::Kind::kAdd &&
      problem.input(steps[0].operand).elements() == shape.back()) {
    Shape row(shape.size(), 1);
    row.back() = shape.back();
    bias = Memory(row);
    description.inputs.push_back({DNNL_ARG_BIAS, steps[0].operand, bias});
    steps = steps.subspan(1);
  }
  const dnnl::primitive_attr attributes = AddEpilogue(problem, steps, description);
  description.implementations = dnnl::matmul::primitive_desc(
      Engine(), source, problem.inputs[1].constant ? AnyMemory(y.shape) : stored, bias,
      description.output, attributes, /*allow_empty=*/true);
  return {description};
}

bool CanFuse(const Problem& problem) {
  return SupportsEpilogue(problem, problem.output().shape.size() - 1);
}

}  // namespace

void RegisterMatmulKernels(KernelRegistry& registry) {
  Register(registry, "matmul_v2", {"matmul", Describe, CanFuse});
}

}  // namespace opserve::onednn
