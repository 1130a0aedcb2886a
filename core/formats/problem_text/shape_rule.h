#ifndef OPSERVE_CORE_FORMATS_PROBLEM_TEXT_SHAPE_RULE_H_
#define OPSERVE_CORE_FORMATS_PROBLEM_TEXT_SHAPE_RULE_H_

#include <vector>

#include "core/formats/problem_text/syntax.h"
#include "core/graph/op_registry.h"

namespace opserve::problem_text {

// Runs the op's shape rule on the parsed text, and returns the resulting problems. The text's
// epilogue and math mode are not applied. Any outputs in the text must match the rule's.
absl::StatusOr<std::vector<Problem>> ApplyShapeRule(const ProblemSyntax& syntax,
                                                    const OpSchema& schema, const OpRegistry& ops,
                                                    HostAllocator& allocator);

// A constant operand is filled with zeros. `slot` must outlive the result.
absl::StatusOr<Operand> MakeOperand(std::string_view slot, const TensorType& type, bool constant,
                                    HostAllocator& allocator);

}  // namespace opserve::problem_text

#endif  // OPSERVE_CORE_FORMATS_PROBLEM_TEXT_SHAPE_RULE_H_
