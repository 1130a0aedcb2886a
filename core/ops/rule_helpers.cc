#include "core/ops/rule_helpers.h"

#include <cmath>
#include <utility>

namespace opserve {

absl::Status ExpectRank(const OpContext& op, std::string_view slot, int64_t rank) {
  const SymbolicType type = op.Type(slot);
  if (type.rank() == rank) return absl::OkStatus();
  return InvalidArgument("input ", slot, " must have ", rank, " dimensions, not ", type.rank());
}

absl::Status ExpectShape(const OpContext& op, std::string_view slot, const Dims& shape) {
  if (!op.Has(slot) || op.Type(slot).shape == shape) return absl::OkStatus();
  return InvalidArgument("input ", slot, " must have shape ", ToString(shape), ", not ",
                         ToString(op.Type(slot).shape));
}

absl::Status ExpectFloat(const OpContext& op, std::string_view slot) {
  const DType dtype = op.Type(slot).dtype;
  if (IsFloat(dtype)) return absl::OkStatus();
  return InvalidArgument("input ", slot, " must be of a floating-point type, not ", Name(dtype));
}

absl::Status ExpectNumber(const OpContext& op, std::string_view slot) {
  if (op.Type(slot).dtype != DType::kBool) return absl::OkStatus();
  return InvalidArgument("input ", slot, " must be of a number type, not bool");
}

absl::Status ExpectSameDType(const OpContext& op, std::initializer_list<std::string_view> slots) {
  const std::string_view first = *slots.begin();
  const DType expected = op.Type(first).dtype;
  for (const std::string_view slot : slots) {
    for (const ValueId input : op.Inputs(slot)) {
      if (const DType dtype = op.Type(input).dtype; dtype != expected) {
        return InvalidArgument("input ", first, " is ", Name(expected), " but input ", slot, " is ",
                               Name(dtype));
      }
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> ResolveAxis(std::string_view name, int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) {
    return OutOfRange("attribute '", name, "' names axis ", axis, ", outside [", -rank, ", ", rank,
                      ")");
  }
  return axis < 0 ? axis + rank : axis;
}

absl::StatusOr<int64_t> ResolveAxisAttr(OpContext& op, int64_t rank) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxis("axis", op.attrs().Int("axis"), rank));
  op.attrs().Set("axis", axis);
  return axis;
}

absl::Status OverrideAttr(OpContext& op, std::string_view name,
                          std::initializer_list<std::string_view> slots) {
  for (const std::string_view slot : slots) {
    if (!op.Has(slot)) continue;
    ABSL_ASSIGN_OR_RETURN(const Dims values, op.IntValues(slot));
    if (TypeOf(*op.attrs().FindExample(name)) == AttrType::kInts) {
      op.attrs().SetSizeList(name, values);
    } else if (values.size() == 1) {
      op.attrs().SetSize(name, values[0]);
    } else {
      return InvalidArgument("input ", slot, " must hold one value, not ", values.size());
    }
    break;
  }
  return absl::OkStatus();
}

absl::StatusOr<Dims> Broadcast(const Dims& a, const Dims& b) {
  Dims result = a;
  for (size_t i = 0; i < a.size(); ++i) {
    // These come first because they need no guard.
    if (AlwaysEqual(b[i], 1) || AlwaysEqual(a[i], b[i])) continue;
    if (AlwaysEqual(a[i], 1)) {
      result[i] = b[i];
    } else if (a[i] != b[i]) {
      if (a[i] != 1 && b[i] != 1) {
        return InvalidArgument("shapes ", ToString(a), " and ", ToString(b), " do not broadcast");
      }
      if (a[i] == 1) result[i] = b[i];
    }
  }
  return result;
}

ValueId Cast(OpContext& op, ValueId value, DType dtype) {
  return op.Emit("cast", {value}, {{"out_dtype", PaddleNumber(dtype)}});
}

RangeRule Always(ValueRange range) {
  return [range](const Problem& /*problem*/, const Shape& /*input*/) { return range; };
}

ValueRange ScaledByLastAxis(const Problem& /*problem*/, const Shape& input) {
  return ValueRange::Symmetric(1 / std::sqrt(std::max<int64_t>(input.back(), 1)));
}

AttrSpec DTypeAttr(std::string name, std::string doc) {
  std::string rule = "a dtype number of Paddle's:";
  for (const DType dtype : kAllDTypes) {
    absl::StrAppend(&rule, dtype == kAllDTypes[0] ? " " : ", ", PaddleNumber(dtype), " ",
                    Name(dtype));
  }
  return IntAttr(std::move(name), std::move(doc)).Check(rule, [rule](const Attribute& value) {
    return DTypeFromPaddle(std::get<int64_t>(value)) ? absl::OkStatus()
                                                     : InvalidArgument("must be ", rule);
  });
}

DType DTypeOfAttr(OpContext& op, std::string_view name) {
  return DTypeFromPaddle(op.attrs().Int(name)).value_or(DType::kFloat32);
}

}  // namespace opserve
