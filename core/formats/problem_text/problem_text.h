#ifndef OPSERVE_CORE_FORMATS_PROBLEM_TEXT_PROBLEM_TEXT_H_
#define OPSERVE_CORE_FORMATS_PROBLEM_TEXT_PROBLEM_TEXT_H_

#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/graph/op_registry.h"
#include "core/graph/problem.h"

namespace opserve {

// Parses a problem's text. What ToString(Problem) writes gives that one problem back. Attributes
// that have defaults and the outputs may be left out, and the op may be any that a graph can hold:
//   depthwise_conv2d Input=float32[1,8,9,9] Filter=const:float32[8,1,3,3] groups=8 | relu
// The op's shape rule checks the text and may decompose the op, so the result is a list of problems
// in running order. It is empty for a view, a constant or an eager op. Constants hold zeros. An
// error gives the column and the text of the offending token.
absl::StatusOr<std::vector<Problem>> ParseProblems(std::string_view text, const OpRegistry& ops,
                                                   HostAllocator& allocator);

}  // namespace opserve

#endif  // OPSERVE_CORE_FORMATS_PROBLEM_TEXT_PROBLEM_TEXT_H_
