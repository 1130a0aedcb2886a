#include "core/backends/cuda/providers/matmul.h"

#include <algorithm>
#include <utility>

#include "core/backends/cuda/providers/gemm_plan.h"
#include "core/ops/conv.h"
#include "core/ops/matmul.h"

namespace opserve::cuda {
namespace {

using Kind = Pointwise::Kind;

// A plan with as much of the problem's epilogue as the library does, and the steps that remain.
struct Split {
  GemmPlan plan;
  GemmAddresses addresses;
  Epilogue rest;
};

struct Family {
  std::string_view name;
  Layout layout;
  size_t column_axis;  // The output's dimension that the product's columns run along.
  size_t max_algorithms;
};

bool AbsorbAddition(const Problem& problem, const Pointwise& step, size_t column_axis,
                    Split& split) {
  if (step.kind != Kind::kAdd || problem.input(step.operand).dtype != problem.dtype()) return false;
  const Shape operand = OperandShape(problem, step);
  const Shape& result = problem.output().shape;
  Gemm& gemm = split.plan.gemm;
  if (!gemm.has_bias && operand[column_axis] == result[column_axis] &&
      Product(operand) == result[column_axis]) {
    gemm.has_bias = true;
    split.addresses.bias = Address::Input(step.operand);
    return true;
  }
  if (gemm.has_c || operand != result) return false;
  gemm.has_c = true;
  split.addresses.addend = Address::Input(step.operand);
  return true;
}

// cuBLASLt scales, then adds, then activates.
Split AbsorbSteps(const Problem& problem, size_t column_axis, bool with_relu, Split split) {
  Gemm& gemm = split.plan.gemm;
  auto step = split.rest.begin();
  const auto end = split.rest.end();
  // With an alpha of 0, cuBLASLt would skip the product and so lose its NaNs.
  if (step != end && step->kind == Kind::kLinear && step->beta == 0 &&
      static_cast<float>(step->alpha) != 0) {
    gemm.alpha = static_cast<float>(step++->alpha);
  }
  while (step != end && AbsorbAddition(problem, *step, column_axis, split)) ++step;
  // cuBLASLt's GELU may use the hardware's approximate tanh, which is too coarse for strict
  // float32.
  const bool strict = problem.dtype() == DType::kFloat32 && !problem.math.tf32;
  if (step != end &&
      ((step->kind == Kind::kRelu && with_relu) || (step->kind == Kind::kGeluTanh && !strict))) {
    gemm.activation =
        step++->kind == Kind::kRelu ? Gemm::Activation::kRelu : Gemm::Activation::kGeluTanh;
  }
  split.rest.erase(split.rest.begin(), step);
  return split;
}

std::vector<LibraryTactic> ListGemmTactics(const Problem& problem, const BatchedMatmul& product,
                                           const Family& family, const TacticResources& resources) {
  std::optional<GemmPlan> plan = PlanGemm(product);
  if (!plan) return {};
  const Split bare{*std::move(plan),
                   {Address::Input(0), Address::Input(1), Address::Output()},
                   StepsOf(problem)};
  const TensorType result = problem.output().WithLayout(family.layout);
  std::vector<LibraryTactic> tactics;
  const auto add = [&](const Split& split, size_t limit) {
    const size_t fused = bare.rest.size() - split.rest.size();
    for (Algorithm& algorithm : resources.libraries->Algorithms(split.plan.gemm, limit)) {
      tactics.push_back(
          {TacticOf(algorithm, family.name, absl::StrCat("fused=", fused),
                    NamesOf(std::span(bare.rest).first(fused)), problem, family.layout),
           [split, result, &resources, build = std::move(algorithm.build)](
               const Problem& actual, const PrepareContext& context,
               Sequence& sequence) -> absl::Status {
             ABSL_ASSIGN_OR_RETURN(const auto gemm, build());
             AddGemmCalls(split.plan, gemm, split.addresses, sequence);
             return resources.native.AddSteps(actual, split.rest, result, Address::Output(),
                                              context, sequence);
           }});
    }
  };
  const Split fused = AbsorbSteps(problem, family.column_axis, /*with_relu=*/false, bare);
  if (fused.rest.size() < bare.rest.size()) add(fused, family.max_algorithms);
  add(bare, tactics.empty() ? family.max_algorithms : 1);
  // The library's ReLU may turn NaN into 0. Listed last, it runs only once it has been verified.
  const Split clamped = AbsorbSteps(problem, family.column_axis, /*with_relu=*/true, bare);
  if (clamped.rest.size() < fused.rest.size()) add(clamped, family.max_algorithms);
  return tactics;
}

BatchedMatmul::Matrix MatrixOf(const MatmulParams::Factor& factor, bool transposed) {
  BatchedMatmul::Matrix matrix{.strides = factor.strides, .transposed = transposed};
  for (size_t i = 0; i + 2 < factor.shape.size(); ++i) {
    if (factor.shape[i] == 1) matrix.strides[i] = 0;
  }
  return matrix;
}

}  // namespace

std::vector<LibraryTactic> ListMatmuls(const Problem& problem, Layout layout,
                                       const TacticResources& resources) {
  if (layout != Layout::kPlain) return {};
  const MatmulParams params(problem);
  const Shape& shape = problem.output().shape;
  const BatchedMatmul product{.dtype = problem.dtype(),
                              .math = problem.math,
                              .batch = Shape(shape.begin(), shape.end() - 2),
                              .m = shape[shape.size() - 2],
                              .n = shape.back(),
                              .k = params.x.shape.back(),
                              .left = MatrixOf(params.x, problem.attrs.Bool("trans_x")),
                              .right = MatrixOf(params.y, problem.attrs.Bool("trans_y")),
                              .out = {.strides = RowMajorStrides(shape)}};
  return ListGemmTactics(problem, product, {"cublaslt/matmul", layout, shape.size() - 1, 8},
                         resources);
}

std::vector<LibraryTactic> ListConvolutionsAsMatmuls(const Problem& problem, Layout layout,
                                                     const TacticResources& resources) {
  const ConvParams conv(problem);
  const bool by_pixel = std::ranges::all_of(conv.window, [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.padded() == axis.input;
  });
  if (layout != Layout::kChannelsLast || !by_pixel || conv.groups != 1) return {};
  const BatchedMatmul product{.dtype = problem.dtype(),
                              .math = problem.math,
                              .m = conv.batch * conv.window[0].input * conv.window[1].input,
                              .n = conv.group_outputs,
                              .k = conv.group_inputs,
                              .left = {.strides = {conv.group_inputs, 1}},
                              .right = {.strides = {1, conv.group_inputs}, .transposed = true},
                              .out = {.strides = {conv.group_outputs, 1}}};
  return ListGemmTactics(problem, product, {"cublaslt/conv", layout, 1, 4}, resources);
}

}  // namespace opserve::cuda
