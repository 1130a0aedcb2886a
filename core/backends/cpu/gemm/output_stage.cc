#include "core/backends/cpu/gemm/output_stage.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "core/backends/cpu/simd/vector_math.h"

namespace opserve::gemm {
namespace {

using Kind = Pointwise::Kind;

// The samples, the rows of each, and the columns.
std::array<int64_t, 3> AsMatrices(const Problem& problem, const Shape& shape) {
  if (problem.schema->family() != "matmul") return {shape[0], shape[2] * shape[3], shape[1]};
  const int64_t rank = std::ssize(shape);
  return {ProductBefore(shape, rank - 2), shape[rank - 2], shape[rank - 1]};
}

std::optional<Activation> ActivationOf(const Pointwise& step) {
  const auto alpha = static_cast<float>(step.alpha);
  const auto beta = static_cast<float>(step.beta);
  if (step.kind == Kind::kRelu) return Activation{Activation::Kind::kRelu};
  if (step.kind == Kind::kClip && alpha <= beta) {
    return Activation{Activation::Kind::kClip, alpha, beta};
  }
  if (step.kind == Kind::kHardSwish) return Activation{Activation::Kind::kHardSwish, alpha, beta};
  return std::nullopt;
}

void Combine(const Pointwise& step, float* values, const float* operand, int64_t count) {
  simd::ApplyBinary(step.kind, step.reversed ? operand : values, step.reversed ? values : operand,
                    values, count);
}

}  // namespace

std::optional<OutputStage::Strides> OutputStage::StridesOf(const Problem& problem, int operand) {
  const std::array<int64_t, 3> output = AsMatrices(problem, problem.output().shape);
  const std::array<int64_t, 3> own = AsMatrices(problem, problem.input(operand).shape);
  for (size_t i = 0; i < own.size(); ++i) {
    if (own[i] != 1 && own[i] != output[i]) return std::nullopt;
  }
  return Strides{own[0] == 1 ? 0 : own[1] * own[2], own[1] == 1 ? 0 : own[2], own[2] == 1 ? 0 : 1};
}

bool OutputStage::Supports(const Problem& problem) {
  return std::ranges::all_of(problem.epilogue, [&](const Pointwise& step) {
    return problem.output().dtype == DType::kFloat32 && simd::IsVectorized(step) &&
           (!step.binary() || StridesOf(problem, step.operand));
  });
}

bool OutputStage::HasOutputShape(const Strides& strides) const {
  return (samples_ == 1 || strides.sample == rows_ * columns_) &&
         (rows_ == 1 || strides.row == columns_) && (columns_ == 1 || strides.column == 1);
}

OutputStage::OutputStage(const Problem& problem, Fused fused) {
  std::tie(samples_, rows_, columns_) = std::tuple_cat(AsMatrices(problem, problem.output().shape));
  if (const int bias = problem.Find("Bias"); bias >= 0) {
    unfused_.push_back({{.kind = Kind::kAdd, .operand = bias}, {.column = 1}});
  }
  for (const Pointwise& step : problem.epilogue) {
    const std::optional<Strides> strides =
        step.binary() ? StridesOf(problem, step.operand) : std::nullopt;
    unfused_.push_back({step, strides.value_or(Strides())});
  }
  if (fused == Fused::kNothing) return;

  auto next = unfused_.begin();
  const auto adds = [&] { return next != unfused_.end() && next->pointwise.kind == Kind::kAdd; };
  if (adds() && next->strides.sample == 0 && next->strides.row == 0 &&
      (next->strides.column == 1 || columns_ == 1)) {
    bias_ = next++->pointwise.operand;
  }
  if (fused == Fused::kBiasResidualAndActivation && adds() && HasOutputShape(next->strides)) {
    residual_ = next++->pointwise.operand;
  }
  if (next != unfused_.end()) {
    if (const std::optional<Activation> activation = ActivationOf(next->pointwise)) {
      activation_ = *activation;
      ++next;
    }
  }
  unfused_.erase(unfused_.begin(), next);
}

TileEpilogue OutputStage::TileEpilogueAt(Inputs inputs, int64_t row, int64_t column) const {
  const auto at = [&](int input, int64_t offset) {
    return input < 0 ? nullptr : static_cast<const float*>(inputs[input]) + offset;
  };
  return {at(bias_, column), at(residual_, row * columns_ + column), activation_};
}

void OutputStage::ApplySteps(Inputs inputs, Range rows, Range columns, float* block) const {
  for (const Step& step : unfused_) {
    if (step.pointwise.binary()) {
      const auto* const operand = static_cast<const float*>(inputs[step.pointwise.operand]);
      ApplyBinaryStep(step, operand, rows, columns, block);
    } else if (columns.size() == columns_) {
      simd::ApplyUnary(step.pointwise, block, block, rows.size() * columns_);
    } else {
      for (int64_t row = 0; row < rows.size(); ++row) {
        float* const values = block + row * columns_;
        simd::ApplyUnary(step.pointwise, values, values, columns.size());
      }
    }
  }
}

void OutputStage::ApplyBinaryStep(const Step& step, const float* operand, Range rows, Range columns,
                                  float* block) const {
  const Strides& strides = step.strides;
  if (columns.size() == columns_ && HasOutputShape(strides)) {
    Combine(step.pointwise, block, operand + rows.begin * columns_, rows.size() * columns_);
    return;
  }
  std::array<float, 256> repeated;
  for (int64_t row = rows.begin; row < rows.end; ++row, block += columns_) {
    const float* const source = operand + row / rows_ * strides.sample + row % rows_ * strides.row;
    if (strides.column == 1) {
      Combine(step.pointwise, block, source + columns.begin, columns.size());
      continue;
    }
    std::fill_n(repeated.begin(), std::min(std::ssize(repeated), columns.size()), *source);
    ForEachBlock({0, columns.size()}, std::ssize(repeated), [&](Range part) {
      Combine(step.pointwise, block + part.begin, repeated.data(), part.size());
    });
  }
}

}  // namespace opserve::gemm
