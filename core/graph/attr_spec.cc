#include "core/graph/attr_spec.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/base/numbers.h"
#include "core/base/suggest.h"

namespace opserve {
namespace {

Floats NumbersOf(const Attribute& value) {
  if (const auto list = Coerce(value, AttrType::kFloats)) return std::get<Floats>(*list);
  if (const auto number = Coerce(value, AttrType::kFloat)) return {std::get<double>(*number)};
  return {};
}

// An error message must fit in a response's metadata, however long the list is.
std::string Abbreviate(const Attribute& value) {
  constexpr size_t kMaxLength = 256;
  std::string text = ToString(value);
  if (text.size() <= kMaxLength) return text;
  // Cutting between two items never splits a UTF-8 character.
  return text.substr(0, text.find_last_of(",'", kMaxLength) + 1) + "...";
}

}  // namespace

AttrSpec::AttrSpec(std::string name, AttrType type, std::string doc)
    : name_(std::move(name)), type_(type), doc_(std::move(doc)) {}

AttrSpec& AttrSpec::Default(const Attribute& value) {
  // A default of the wrong type is kept, for OpRegistry::Add to refuse.
  default_ = Coerce(value, type_).value_or(value);
  return *this;
}

AttrSpec& AttrSpec::GreaterThan(double bound) {
  low_ = std::max(low_, std::floor(bound) + 1);
  return Range("greater than " + FormatNumber(bound), [bound](double x) { return x > bound; });
}

AttrSpec& AttrSpec::AtLeast(double bound) {
  low_ = std::max(low_, std::ceil(bound));
  return Range("at least " + FormatNumber(bound), [bound](double x) { return x >= bound; });
}

AttrSpec& AttrSpec::AtMost(double bound) {
  high_ = std::min(high_, std::floor(bound));
  return Range("at most " + FormatNumber(bound), [bound](double x) { return x <= bound; });
}

AttrSpec& AttrSpec::Range(const std::string& rule, const std::function<bool(double)>& holds) {
  return AddChecker(rule, [rule, holds](const Attribute& value) {
    return std::ranges::all_of(NumbersOf(value), holds) ? absl::OkStatus()
                                                        : OutOfRange("must be ", rule);
  });
}

AttrSpec& AttrSpec::OneOf(const Strings& choices) {
  const std::string rule = "one of " + QuoteAll(choices);
  return AddChecker(rule, [rule, choices](const Attribute& value) {
    return std::ranges::count(choices, std::get<std::string>(value)) > 0
               ? absl::OkStatus()
               : InvalidArgument("must be ", rule);
  });
}

AttrSpec& AttrSpec::Length(const Ints& choices) {
  const std::string rule = absl::StrJoin(choices, " or ") + " values";
  return AddChecker(rule, [rule, choices](const Attribute& value) {
    return std::ranges::count(choices, std::ssize(NumbersOf(value))) > 0
               ? absl::OkStatus()
               : InvalidArgument("must have ", rule);
  });
}

AttrSpec& AttrSpec::Check(std::string rule, Checker checker) {
  has_own_checker_ = true;
  return AddChecker(std::move(rule), std::move(checker));
}

AttrSpec& AttrSpec::AddChecker(std::string rule, Checker checker) {
  rules_.push_back(std::move(rule));
  checkers_.push_back(std::move(checker));
  return *this;
}

absl::StatusOr<Attribute> AttrSpec::Accept(const Attribute& value) const {
  std::optional<Attribute> typed = Coerce(value, type_);
  if (!typed) {
    return InvalidArgument("attribute ", Quote(name_), " must be of type ", Name(type_), ", not ",
                           Name(TypeOf(value)), " ", Abbreviate(value));
  }
  for (const Checker& checker : checkers_) {
    if (const absl::Status status = checker(*typed); !status.ok()) {
      return WithContext(status,
                         absl::StrCat("attribute ", Quote(name_), " is ", Abbreviate(*typed)));
    }
  }
  return *std::move(typed);
}

absl::Status AttrSpec::AcceptSizes(const Dims& sizes, Attributes& attrs) const {
  const bool scalar = type_ == AttrType::kInt && sizes.size() == 1;
  const Ints numbers = has_own_checker_ ? sizes.Pin() : sizes.example();
  ABSL_RETURN_IF_ERROR(Accept(scalar ? Attribute(numbers[0]) : numbers).status());
  constexpr double kFar = 0x1p62;
  for (const Dim size : sizes) {
    GuardRange(size, static_cast<int64_t>(std::max(low_, -kFar)),
               static_cast<int64_t>(std::min(high_, kFar)));
  }
  scalar ? attrs.SetSize(name_, sizes[0]) : attrs.SetSizeList(name_, sizes);
  return absl::OkStatus();
}

AttrSpec BoolAttr(std::string name, std::string doc) {
  return {std::move(name), AttrType::kBool, std::move(doc)};
}
AttrSpec IntAttr(std::string name, std::string doc) {
  return {std::move(name), AttrType::kInt, std::move(doc)};
}
AttrSpec FloatAttr(std::string name, std::string doc) {
  return {std::move(name), AttrType::kFloat, std::move(doc)};
}
AttrSpec StringAttr(std::string name, std::string doc) {
  return {std::move(name), AttrType::kString, std::move(doc)};
}
AttrSpec IntsAttr(std::string name, std::string doc) {
  return {std::move(name), AttrType::kInts, std::move(doc)};
}
AttrSpec FloatsAttr(std::string name, std::string doc) {
  return {std::move(name), AttrType::kFloats, std::move(doc)};
}

}  // namespace opserve
