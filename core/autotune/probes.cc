#include "core/autotune/probes.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace opserve {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool IsPeriodic(const Pointwise& step) {
  using enum Pointwise::Kind;
  return step.kind == kSin || step.kind == kCos || step.kind == kTan || step.kind == kMod ||
         step.kind == kFmod;
}

// A huge power of two absorbs the other terms of a sum exactly, so one sum has one right result. In
// a second sum it could cancel, and the result would then depend on the order of the terms.
bool TakesHugeValue(const Problem& problem) {
  return problem.dtype() != DType::kFloat16 && std::ranges::none_of(problem.epilogue, IsPeriodic) &&
         (problem.pointwise || problem.schema->products_per_output() != nullptr);
}

// Callers pass irrational fractions, which fall on different channels, rows and vector lanes
// whatever the shape.
int64_t Along(const Operand& input, double fraction) {
  return static_cast<int64_t>(fraction * static_cast<double>(input.type.elements()));
}

}  // namespace

Probes ProbesFor(const Problem& problem) {
  Probes probes;
  if (problem.inputs.empty() || problem.fixed_layouts || problem.HasEmptyOperand() ||
      !IsFloat(problem.dtype()) || !IsFloat(problem.output().dtype)) {
    return probes;
  }
  const bool narrow = problem.dtype() == DType::kFloat16;
  // Constants get no probes, because a kernel may read its own packed copy.
  if (const Operand& first = problem.inputs[0]; !first.constant) {
    // With one scale for a row, a huge element leaves nothing of the others in that row.
    if (!problem.math.approximates()) {
      if (TakesHugeValue(problem)) probes.extremes.push_back({0, Along(first, 0.8284), -0x1p100});
      probes.extremes.push_back({0, Along(first, 0.2361), kInfinity});
      probes.extremes.push_back({0, Along(first, 0.7183), -kInfinity});
    }
    probes.outliers.push_back({0, Along(first, 0.4142), narrow ? 0x1p12 : 0x1p20});
    // The last element is next to the lanes that a kernel pads.
    probes.outliers.push_back({0, first.type.elements() - 1, narrow ? -0x1p15 : -0x1.8p127});
  }
  for (const char* slot : {"K", "V"}) {
    const int input = problem.Find(slot);
    if (input <= 0 || problem.inputs[input].constant) continue;
    const Operand& operand = problem.inputs[input];
    probes.outliers.push_back(
        {static_cast<size_t>(input), Along(operand, 0.6180), narrow ? 0x1p15 : 0x1p60});
  }
  // The NaNs come last, so that no other probe overwrites them.
  for (const Probe& outlier : probes.outliers) {
    probes.extremes.push_back({outlier.input, outlier.index, kNan});
  }
  return probes;
}

}  // namespace opserve
