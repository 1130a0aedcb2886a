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

// A huge power of two swallows the rest of one sum exactly. In a second sum it could cancel, and
// leave whatever the order of the terms has spared.
bool TakesFarTail(const Problem& problem) {
  const std::string& op = problem.schema->name();
  return problem.dtype() != DType::kFloat16 && std::ranges::none_of(problem.epilogue, IsPeriodic) &&
         (problem.pointwise || op == "conv2d" || op == "conv2d_transpose" || op == "matmul_v2");
}

// Irrational fractions land on unlike channels, lines and lanes, whatever the shape.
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
  // A kernel may have packed a constant, which is then out of reach.
  if (const Operand& first = problem.inputs[0]; !first.constant) {
    if (TakesFarTail(problem)) probes.extremes.push_back({0, Along(first, 0.8284), -0x1p100});
    probes.extremes.push_back({0, Along(first, 0.2361), kInfinity});
    probes.extremes.push_back({0, Along(first, 0.7183), -kInfinity});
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
  // These come last, so that nothing is planted over them.
  for (const Probe& outlier : probes.outliers) {
    probes.extremes.push_back({outlier.input, outlier.index, kNan});
  }
  return probes;
}

}  // namespace opserve
