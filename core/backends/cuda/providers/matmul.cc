#include "core/backends/cuda/providers/matmul.h"

#include <algorithm>
#include <utility>

#include "core/backends/cuda/providers/product_plan.h"
#include "core/ops/conv.h"
#include "core/ops/matmul.h"

namespace opserve::cuda {
namespace {

using Kind = Pointwise::Kind;

// A plan with as much of the problem's epilogue as the library does, and the steps that remain.
struct Split {
  ProductPlan plan;
  ProductPlaces places;
  Epilogue rest;
};

struct Family {
  std::string_view name;
  Layout layout;
  size_t column_axis;  // The output's dimension that the product's columns run along.
  size_t most_algorithms;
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
    split.places.bias = Place::Input(step.operand);
    return true;
  }
  if (gemm.has_c || operand != result) return false;
  gemm.has_c = true;
  split.places.addend = Place::Input(step.operand);
  return true;
}

// cuBLASLt scales, then adds, then activates.
Split AbsorbSteps(const Problem& problem, size_t column_axis, bool with_relu, Split split) {
  Gemm& gemm = split.plan.gemm;
  auto step = split.rest.begin();
  const auto end = split.rest.end();
  // With a factor of 0 it would not read the product, whose NaNs must stay.
  if (step != end && step->kind == Kind::kLinear && step->beta == 0 &&
      static_cast<float>(step->alpha) != 0) {
    gemm.alpha = static_cast<float>(step++->alpha);
  }
  while (step != end && AbsorbAddition(problem, *step, column_axis, split)) ++step;
  // Its GELU may take the hardware's coarse tanh.
  const bool strict = problem.dtype() == DType::kFloat32 && !problem.math.tf32;
  if (step != end &&
      ((step->kind == Kind::kRelu && with_relu) || (step->kind == Kind::kGeluTanh && !strict))) {
    gemm.activation =
        step++->kind == Kind::kRelu ? Gemm::Activation::kRelu : Gemm::Activation::kGeluTanh;
  }
  split.rest.erase(split.rest.begin(), step);
  return split;
}

std::vector<Option> ListProducts(const Problem& problem, const MatrixProduct& product,
                                 const Family& family, const Toolbox& toolbox) {
  std::optional<ProductPlan> plan = PlanProduct(product);
  if (!plan) return {};
  const Split bare{
      *std::move(plan), {Place::Input(0), Place::Input(1), Place::Output()}, StepsOf(problem)};
  const TensorType result = problem.output().WithLayout(family.layout);
  std::vector<Option> options;
  const auto add = [&](const Split& split, size_t limit) {
    const size_t fused = bare.rest.size() - split.rest.size();
    for (Offer& offer : toolbox.libraries->Offers(split.plan.gemm, limit)) {
      std::string id =
          absl::StrCat("cublaslt/", family.name, "(fused=", fused, ",", offer.settings, ")");
      options.push_back({TacticInLayout(std::move(id), problem, family.layout), offer.proven,
                         [split, result, &toolbox, build = std::move(offer.build)](
                             const Problem& actual, const PrepareContext& context,
                             Sequence& sequence) -> absl::Status {
                           ABSL_ASSIGN_OR_RETURN(const auto gemm, build());
                           AddProduct(split.plan, gemm, split.places, sequence);
                           return toolbox.own.AddSteps(actual, split.rest, result, Place::Output(),
                                                       context, sequence);
                         }});
    }
  };
  const Split fused = AbsorbSteps(problem, family.column_axis, /*with_relu=*/false, bare);
  if (fused.rest.size() < bare.rest.size()) add(fused, family.most_algorithms);
  add(bare, options.empty() ? family.most_algorithms : 1);
  // The library's ReLU may turn NaN into 0. Listed last, it runs only once it has been verified.
  const Split clamped = AbsorbSteps(problem, family.column_axis, /*with_relu=*/true, bare);
  if (clamped.rest.size() < fused.rest.size()) add(clamped, family.most_algorithms);
  return options;
}

MatrixProduct::Matrix MatrixOf(const MatmulParams::Factor& factor, bool transposed) {
  MatrixProduct::Matrix matrix{.strides = factor.strides, .transposed = transposed};
  for (size_t i = 0; i + 2 < factor.shape.size(); ++i) {
    if (factor.shape[i] == 1) matrix.strides[i] = 0;
  }
  return matrix;
}

}  // namespace

std::vector<Option> ListMatmuls(const Problem& problem, Layout layout, const Toolbox& toolbox) {
  if (layout != Layout::kPlain) return {};
  const MatmulParams params(problem);
  const Shape& shape = problem.output().shape;
  const MatrixProduct product{.dtype = problem.dtype(),
                              .math = problem.math,
                              .batch = Shape(shape.begin(), shape.end() - 2),
                              .m = shape[shape.size() - 2],
                              .n = shape.back(),
                              .k = params.x.shape.back(),
                              .left = MatrixOf(params.x, problem.attrs.Bool("trans_x")),
                              .right = MatrixOf(params.y, problem.attrs.Bool("trans_y")),
                              .out = {.strides = RowMajorStrides(shape)}};
  return ListProducts(problem, product, {"matmul", layout, shape.size() - 1, 8}, toolbox);
}

std::vector<Option> ListConvolutionsAsMatmuls(const Problem& problem, Layout layout,
                                              const Toolbox& toolbox) {
  const ConvParams conv(problem);
  const bool by_pixel = std::ranges::all_of(conv.window, [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.padded() == axis.input;
  });
  if (layout != Layout::kChannelsLast || !by_pixel || conv.groups != 1) return {};
  const MatrixProduct product{.dtype = problem.dtype(),
                              .math = problem.math,
                              .m = conv.batch * conv.window[0].input * conv.window[1].input,
                              .n = conv.group_outputs,
                              .k = conv.group_inputs,
                              .left = {.strides = {conv.group_inputs, 1}},
                              .right = {.strides = {1, conv.group_inputs}, .transposed = true},
                              .out = {.strides = {conv.group_outputs, 1}}};
  return ListProducts(problem, product, {"conv", layout, 1, 4}, toolbox);
}

}  // namespace opserve::cuda
