#include "core/graph/op_schema.h"

#include <algorithm>
#include <utility>

#include "core/base/suggest.h"
#include "core/graph/bookkeeping.h"
#include "core/tensor/dtype.h"

namespace opserve {
namespace {

// Paddle numbers its dtypes, and people know them by name.
Attribute WithDTypeAsNumber(const AttrSpec& spec, const Attribute& value) {
  const auto* const name = std::get_if<std::string>(&value);
  const bool names_dtype =
      name != nullptr && spec.type() == AttrType::kInt && spec.name().ends_with("dtype");
  const std::optional<DType> dtype = names_dtype ? DTypeFromName(*name) : std::nullopt;
  return dtype ? Attribute(PaddleNumber(*dtype)) : value;
}

}  // namespace

OpSchema& OpSchema::Input(std::string name, std::string doc, int flags) {
  inputs_.push_back({std::move(name), std::move(doc), flags});
  return *this;
}

OpSchema& OpSchema::Output(std::string name, std::string doc, int flags) {
  if ((flags & kIntermediate) != 0) flags |= kOptional;
  outputs_.push_back({std::move(name), std::move(doc), flags});
  return *this;
}

OpSchema& OpSchema::Attr(AttrSpec spec) {
  attrs_.push_back(std::move(spec));
  return *this;
}

OpSchema& OpSchema::TestIntegers(SlotNames slots, const RangeRule& rule) {
  for (const std::string_view slot : slots) test_ranges_[{std::string(slot), false}] = rule;
  return *this;
}

OpSchema& OpSchema::TestFloats(SlotNames slots, const RangeRule& rule) {
  for (const std::string_view slot : slots) test_ranges_[{std::string(slot), true}] = rule;
  return *this;
}

RangeRule OpSchema::test_range(std::string_view slot, bool floats) const {
  const auto found = test_ranges_.find({std::string(slot), floats});
  return found == test_ranges_.end() ? nullptr : found->second;
}

absl::StatusOr<Attributes> OpSchema::Resolve(const Attributes& given,
                                             const std::vector<const AttrSpec*>& deferred) const {
  for (const auto& [name, value] : given) {
    if (std::ranges::find(attrs_, name, &AttrSpec::name) == attrs_.end()) {
      ABSL_RETURN_IF_ERROR(CheckUndeclared(name, value));
    }
  }
  Attributes resolved;
  for (const AttrSpec& spec : attrs_) {
    if (std::ranges::count(deferred, &spec) > 0) continue;
    const std::optional<Attribute>& fallback = spec.default_value();
    const bool takes_sizes = spec.type() == AttrType::kInt || spec.type() == AttrType::kInts;
    if (takes_sizes && given.IsSymbolic(spec.name())) {
      ABSL_RETURN_IF_ERROR(spec.AcceptSizes(given.SizeList(spec.name()), resolved));
    } else if (const Attribute* value = given.Find(spec.name())) {
      ABSL_ASSIGN_OR_RETURN(Attribute accepted, spec.Accept(WithDTypeAsNumber(spec, *value)));
      resolved.Set(spec.name(), std::move(accepted));
    } else if (fallback) {
      resolved.Set(spec.name(), *fallback);
    } else {
      return InvalidArgument("the required attribute ", Quote(spec.name()), " (", Name(spec.type()),
                             ") is missing");
    }
  }
  return resolved;
}

absl::Status OpSchema::CheckUndeclared(const std::string& name, const Attribute& value) const {
  if (SwitchesOnFusion(name, value)) {
    return Unimplemented("attribute ", Quote(name), " is ", ToString(value),
                         ": ops that Paddle has fused are not supported; export the model "
                         "without its inference passes");
  }
  return IsBookkeeping(name) ? absl::OkStatus() : FindAttr(name).status();
}

absl::StatusOr<const AttrSpec*> OpSchema::FindAttr(std::string_view name) const {
  const auto found = std::ranges::find(attrs_, name, &AttrSpec::name);
  if (found != attrs_.end()) return &*found;
  Strings known;
  for (const AttrSpec& spec : attrs_) known.push_back(spec.name());
  return InvalidArgument("unknown attribute ", Quote(name), Suggest(name, known));
}

size_t FindSlot(const std::vector<SlotSpec>& slots, std::string_view name) {
  return std::ranges::find(slots, name, &SlotSpec::name) - slots.begin();
}

}  // namespace opserve
