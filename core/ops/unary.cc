#include "core/ops/unary.h"

#include <utility>

#include "core/ops/channels_last.h"
#include "core/ops/rule_helpers.h"

namespace opserve {

OpSchema UnaryOp(std::string name, std::string doc) {
  return OpSchema(std::move(name))
      .Doc(std::move(doc))
      .Input("X", "Any tensor.")
      .Output("Out", "Of X's shape.");
}

OpSchema StepOp(std::string name, std::string doc,
                const std::function<Pointwise(const Attributes&)>& step_of) {
  return UnaryOp(std::move(name), std::move(doc)).Infer([step_of](OpContext& op) -> absl::Status {
    using enum Pointwise::Kind;
    const Pointwise step = step_of(op.attrs());
    const bool takes_integers = step.kind == kAbs || step.kind == kRelu || step.kind == kSign ||
                                step.kind == kFloor || step.kind == kCeil;
    ABSL_RETURN_IF_ERROR(takes_integers ? ExpectNumber(op, "X") : ExpectFloat(op, "X"));
    FinishPointwise(op, {"X"}, op.Type("X").shape, step);
    return absl::OkStatus();
  });
}

OpSchema StepOp(std::string name, std::string doc, Pointwise step) {
  return StepOp(std::move(name), std::move(doc), [step](const Attributes&) { return step; });
}

OpSchema FormulaOp(std::string name, std::string doc, Formula formula) {
  return UnaryOp(std::move(name), std::move(doc)).Infer([formula](OpContext& op) -> absl::Status {
    ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
    op.Replace(Cast(op, formula(op, Widen(op, op.Input("X"))), op.Type("X").dtype));
    return absl::OkStatus();
  });
}

OpSchema PromotingIntegers(OpSchema schema) {
  schema.Doc(schema.doc() + " Integers give float32.");
  schema.Infer([rule = schema.shape_rule()](OpContext& op) -> absl::Status {
    ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
    if (!IsFloat(op.Type("X").dtype)) op.SetInput("X", Cast(op, op.Input("X"), DType::kFloat32));
    ABSL_RETURN_IF_ERROR(op.status());
    return rule(op);
  });
  return schema;
}

ValueId Widen(OpContext& op, ValueId value) {
  const DType dtype = op.Type(value).dtype;
  return IsFloat(dtype) && SizeOf(dtype) == 2 ? Cast(op, value, DType::kFloat32) : value;
}

ValueId Affine(OpContext& op, ValueId value, double scale, double bias) {
  return op.Emit("scale", {value}, {{"scale", scale}, {"bias", bias}});
}

ValueId ScalarLike(OpContext& op, ValueId like, double value) {
  return op.Constant({op.Type(like).dtype, {}}, {value});
}

}  // namespace opserve
