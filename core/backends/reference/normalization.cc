#include <algorithm>
#include <cmath>

#include "core/backends/reference/provider.h"
#include "core/kernel/parallel.h"

namespace opserve::reference {
namespace {

template <bool kLog>
absl::Status Softmax(const Problem& problem, const KernelArgs& args) {
  const Shape& shape = problem.output().shape;
  const int64_t axis = problem.attrs.Int("axis");
  const int64_t inner = ProductAfter(shape, axis);
  const int64_t span = shape[axis] * inner;
  const Reader in(problem, args);
  const Writer out(problem, args);
  ParallelFor(ProductBefore(shape, axis) * inner, [&](int64_t line) {
    const int64_t begin = line / inner * span + line % inner;
    const int64_t end = begin + span;
    double largest = -HUGE_VAL;
    for (int64_t i = begin; i < end; i += inner) largest = std::max(largest, in.Float(i));
    double sum = 0;
    for (int64_t i = begin; i < end; i += inner) sum += std::exp(in.Float(i) - largest);
    for (int64_t i = begin; i < end; i += inner) {
      const double shifted = in.Float(i) - largest;
      out.SetFloat(i, kLog ? shifted - std::log(sum) : std::exp(shifted) / sum);
    }
  });
  return absl::OkStatus();
}

absl::Status LayerNorm(const Problem& problem, const KernelArgs& args) {
  const Shape& shape = problem.output().shape;
  const int64_t rows = ProductBefore(shape, problem.attrs.Int("begin_norm_axis"));
  const int64_t size = Product(shape) / rows;
  const double epsilon = problem.attrs.Float("epsilon");
  const int scale = problem.Find("Scale");
  const int bias = problem.Find("Bias");
  const int residual = problem.Find("Residual");
  const auto input = [&](int64_t index) {
    const double x = Reader(problem, args).Float(index);
    return residual < 0 ? x : x + Reader(problem, args, residual).Float(index);
  };
  const Writer out(problem, args);
  ParallelFor(rows, [&](int64_t row) {
    const int64_t begin = row * size;
    double sum = 0;
    for (int64_t i = 0; i < size; ++i) sum += input(begin + i);
    const double mean = sum / static_cast<double>(size);
    double squares = 0;
    for (int64_t i = 0; i < size; ++i) squares += std::pow(input(begin + i) - mean, 2);
    const double deviation = std::sqrt(squares / static_cast<double>(size) + epsilon);
    for (int64_t i = 0; i < size; ++i) {
      double value = (input(begin + i) - mean) / deviation;
      if (scale >= 0) value *= Reader(problem, args, scale).Float(i);
      if (bias >= 0) value += Reader(problem, args, bias).Float(i);
      out.SetFloat(begin + i, value);
    }
  });
  return absl::OkStatus();
}

}  // namespace

void RegisterNormalizationKernels(KernelRegistry& registry) {
  Register(registry, "softmax", kFloatDTypes, Softmax<false>);
  Register(registry, "log_softmax", kFloatDTypes, Softmax<true>);
  Register(registry, "layer_norm", kFloatDTypes, LayerNorm);
  Register(registry, "residual_layer_norm", kFloatDTypes, LayerNorm);
}

}  // namespace opserve::reference
