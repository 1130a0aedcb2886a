#include "core/formats/opdesc/op_desc.h"

#include <optional>
#include <utility>

#include "core/base/text.h"
#include "core/graph/bookkeeping.h"

namespace opserve {
namespace {

using Desc = v1::OpDesc;

// The types whose fields hold something.
std::vector<Desc::AttrType> TypesPresent(const Desc::Attr& attr) {
  const std::initializer_list<std::pair<Desc::AttrType, bool>> fields = {
      {Desc::INT, attr.has_i()},
      {Desc::FLOAT, attr.has_f()},
      {Desc::STRING, attr.has_s()},
      {Desc::INTS, attr.ints_size() > 0},
      {Desc::FLOATS, attr.floats_size() > 0},
      {Desc::STRINGS, attr.strings_size() > 0},
      {Desc::BOOLEAN, attr.has_b()},
      {Desc::BOOLEANS, attr.bools_size() > 0},
      {Desc::BLOCK, attr.has_block_idx()},
      {Desc::LONG, attr.has_l()},
      {Desc::BLOCKS, attr.blocks_idx_size() > 0},
      {Desc::LONGS, attr.longs_size() > 0},
      {Desc::FLOAT64S, attr.float64s_size() > 0},
      {Desc::VAR, attr.has_var_name()},
      {Desc::VARS, attr.vars_name_size() > 0},
      {Desc::FLOAT64, attr.has_float64()},
      {Desc::SCALAR, attr.has_scalar()},
      {Desc::SCALARS, attr.scalars_size() > 0},
  };
  std::vector<Desc::AttrType> types;
  for (const auto& [type, present] : fields) {
    if (present) types.push_back(type);
  }
  return types;
}

absl::StatusOr<Desc::AttrType> TypeOf(const Desc::Attr& attr) {
  const std::vector<Desc::AttrType> present = TypesPresent(attr);
  if (present.size() > 1) return InvalidArgument("it holds values of ", present.size(), " types");
  if (!attr.has_type()) return present.empty() ? Desc::INTS : present[0];
  if (present.empty() || present[0] == attr.type()) return attr.type();
  return InvalidArgument("its type is ", Desc::AttrType_Name(attr.type()), " but its value is ",
                         Desc::AttrType_Name(present[0]));
}

absl::StatusOr<Attribute> FromScalar(const Desc::Scalar& scalar) {
  if (scalar.type() == Desc::Scalar::BOOLEAN) return scalar.b();
  if (scalar.type() == Desc::Scalar::LONG) return scalar.i();
  if (scalar.type() == Desc::Scalar::FLOAT64) return scalar.r();
  return Unimplemented("complex numbers are not supported");
}

// Integers, unless one of them is a float.
absl::StatusOr<Attribute> FromScalars(
    const google::protobuf::RepeatedPtrField<Desc::Scalar>& scalars) {
  Ints ints;
  Floats floats;
  for (const Desc::Scalar& scalar : scalars) {
    ABSL_RETURN_IF_ERROR(FromScalar(scalar).status());
    if (scalar.type() != Desc::Scalar::FLOAT64) {
      ints.push_back(scalar.type() == Desc::Scalar::LONG ? scalar.i() : int64_t{scalar.b()});
    }
    floats.push_back(scalar.type() == Desc::Scalar::FLOAT64 ? scalar.r()
                                                            : static_cast<double>(ints.back()));
  }
  return ints.size() == floats.size() ? Attribute(ints) : Attribute(floats);
}

template <typename List, typename Field>
Attribute ListOf(const Field& field) {
  return List(field.begin(), field.end());
}

absl::Status ReadSlots(const google::protobuf::RepeatedPtrField<Desc::Var>& slots,
                       OpSpec::Slots& result) {
  for (const Desc::Var& slot : slots) {
    ABSL_RETURN_IF_ERROR(CheckUtf8(slot.parameter()));
    for (const std::string& name : slot.arguments()) ABSL_RETURN_IF_ERROR(CheckUtf8(name));
    result.emplace_back(slot.parameter(),
                        Strings(slot.arguments().begin(), slot.arguments().end()));
  }
  return absl::OkStatus();
}

absl::StatusOr<OpSpec> ToOpSpec(const Desc& op) {
  OpSpec spec{.type = op.type()};
  ABSL_RETURN_IF_ERROR(ReadSlots(op.inputs(), spec.inputs));
  ABSL_RETURN_IF_ERROR(ReadSlots(op.outputs(), spec.outputs));
  for (const Desc::Attr& attr : op.attrs()) {
    // Most of a model's bytes, and of no use.
    if (attr.name() == "op_callstack") continue;
    ABSL_RETURN_IF_ERROR(CheckUtf8(attr.name()));
    if (attr.has_var_name() || attr.vars_name_size() > 0) {
      Strings names(attr.vars_name().begin(), attr.vars_name().end());
      if (attr.has_var_name()) names.push_back(attr.var_name());
      for (const std::string& name : names) ABSL_RETURN_IF_ERROR(CheckUtf8(name));
      spec.tensor_attrs.emplace_back(attr.name(), std::move(names));
      continue;
    }
    absl::StatusOr<Attribute> value = ToAttribute(attr);
    if (spec.attrs.Find(attr.name()) != nullptr) value = InvalidArgument("it is given twice");
    if (value.ok()) {
      spec.attrs.Set(attr.name(), *std::move(value));
    } else if (!IsBookkeeping(attr.name())) {
      return WithContext(value.status(), "attribute " + Quote(attr.name()));
    }
  }
  return spec;
}

}  // namespace

absl::StatusOr<Attribute> ToAttribute(const Desc::Attr& attr) {
  ABSL_ASSIGN_OR_RETURN(const Desc::AttrType type, TypeOf(attr));
  switch (type) {
    case Desc::BOOLEAN:
      return attr.b();
    case Desc::INT:
      return int64_t{attr.i()};
    case Desc::LONG:
      return attr.l();
    case Desc::FLOAT:
      return double{attr.f()};
    case Desc::FLOAT64:
      return attr.float64();
    case Desc::STRING:
      ABSL_RETURN_IF_ERROR(CheckUtf8(attr.s()));
      return attr.s();
    case Desc::BOOLEANS:
      return ListOf<Ints>(attr.bools());
    case Desc::INTS:
      return ListOf<Ints>(attr.ints());
    case Desc::LONGS:
      return ListOf<Ints>(attr.longs());
    case Desc::FLOATS:
      return ListOf<Floats>(attr.floats());
    case Desc::FLOAT64S:
      return ListOf<Floats>(attr.float64s());
    case Desc::STRINGS:
      for (const std::string& text : attr.strings()) ABSL_RETURN_IF_ERROR(CheckUtf8(text));
      return ListOf<Strings>(attr.strings());
    case Desc::SCALAR:
      return FromScalar(attr.scalar());
    case Desc::SCALARS:
      return FromScalars(attr.scalars());
    default:
      return Unimplemented("the type ", Desc::AttrType_Name(type), " is not supported");
  }
}

absl::Status AddOpDesc(const Desc& op, size_t position, GraphBuilder& builder) {
  ABSL_RETURN_IF_ERROR(WithContext(CheckUtf8(op.type()), absl::StrCat("op ", position)));
  const absl::StatusOr<OpSpec> spec = ToOpSpec(op);
  if (!spec.ok()) {
    return WithContext(spec.status(), absl::StrCat("op ", position, " (", Quote(op.type()), ")"));
  }
  return builder.AddOp(*spec, position);
}

}  // namespace opserve
