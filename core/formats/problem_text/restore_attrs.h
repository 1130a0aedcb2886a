#ifndef OPSERVE_CORE_FORMATS_PROBLEM_TEXT_RESTORE_ATTRS_H_
#define OPSERVE_CORE_FORMATS_PROBLEM_TEXT_RESTORE_ATTRS_H_

#include "core/formats/problem_text/syntax.h"

namespace opserve::problem_text {

// Some shape rules drop attributes that the output's type implies, so a problem's text lacks them.
// This derives them from the output, so that running the rule gives the same problem again.
ProblemSyntax RestoreAttrs(ProblemSyntax syntax, const OpSchema& schema);

// A reduction's kernels treat the output as a flat list, so its text may give it any shape.
bool IsReduction(const OpSchema& schema);

}  // namespace opserve::problem_text

#endif  // OPSERVE_CORE_FORMATS_PROBLEM_TEXT_RESTORE_ATTRS_H_
