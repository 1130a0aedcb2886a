#include "core/autotune/bench/op_traits.h"

#include <algorithm>

namespace opserve::bench {

bool OnlyMovesData(const Problem& problem) {
  return problem.epilogue.empty() && problem.schema->has(kMovesData);
}

bool IsExact(const Problem& problem) {
  const OpSchema& op = *problem.schema;
  if (!problem.epilogue.empty()) return false;
  return op.has(kMovesData) || op.has(kBitExact) ||
         (op.bit_exact_if() && op.bit_exact_if()(problem));
}

double ProductsPerOutput(const Problem& problem) {
  const ProblemCount& count = problem.schema->products_per_output();
  return count ? count(problem) : 0;
}

double CountFlops(const Problem& problem) {
  if (const ProblemCount& count = problem.schema->flops()) return count(problem);
  return 2 * ProductsPerOutput(problem) * static_cast<double>(problem.output().elements());
}

double CountBytes(const Problem& problem) {
  size_t bytes = 0;
  for (const TensorType& output : problem.outputs) bytes += output.bytes();
  for (size_t i = 0; i < problem.inputs.size(); ++i) {
    const size_t whole = problem.input(i).bytes();
    const bool partly_read = i == 0 && problem.schema->has(kReadsSubset);
    bytes += partly_read ? std::min(whole, problem.output().bytes()) : whole;
  }
  return static_cast<double>(bytes);
}

}  // namespace opserve::bench
