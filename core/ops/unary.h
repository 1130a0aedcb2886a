#ifndef OPSERVE_CORE_OPS_UNARY_H_
#define OPSERVE_CORE_OPS_UNARY_H_

#include <functional>
#include <string>

#include "core/graph/op_context.h"

// Ways to define an elementwise function of one tensor, and pieces for writing one as a formula.

namespace opserve {

// A schema with input X and output Out, but no shape rule yet.
OpSchema UnaryOp(std::string name, std::string doc);

// One pointwise step. `step_of` reads its parameters from the attributes.
OpSchema StepOp(std::string name, std::string doc,
                const std::function<Pointwise(const Attributes&)>& step_of);
OpSchema StepOp(std::string name, std::string doc, Pointwise step);

// A decomposition for floats. Those of 16 bits are widened, so that they are rounded only once.
using Formula = ValueId (*)(OpContext& op, ValueId x);
OpSchema FormulaOp(std::string name, std::string doc, Formula formula);

// Makes an op for floats take integers too, as float32.
OpSchema PromotingIntegers(OpSchema schema);

// float32 for a float of 16 bits, and otherwise the value as it is.
ValueId Widen(OpContext& op, ValueId value);

ValueId Affine(OpContext& op, ValueId value, double scale, double bias = 0);

// A 0-D constant of the dtype of `like`.
ValueId ScalarLike(OpContext& op, ValueId like, double value);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_UNARY_H_
