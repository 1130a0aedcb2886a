#include "core/graph/attribute.h"

#include <array>
#include <utility>

#include "core/base/numbers.h"
#include "core/base/status.h"

namespace opserve {
namespace {

std::string Format(bool value) { return value ? "true" : "false"; }
std::string Format(int64_t value) { return absl::StrCat(value); }
std::string Format(double value) { return FormatNumber(value); }
std::string Format(const std::string& value) { return Quote(value); }

template <typename T>
std::string Format(const std::vector<T>& values) {
  std::string text = "[";
  for (const T& value : values) absl::StrAppend(&text, text.size() > 1 ? "," : "", Format(value));
  return text + "]";
}

bool IsEmptyList(const Attribute& value) {
  return value == Attribute(Ints()) || value == Attribute(Floats()) ||
         value == Attribute(Strings());
}

}  // namespace

std::string_view Name(AttrType type) {
  constexpr std::array<std::string_view, 7> kNames = {"bool", "int",    "float",  "string",
                                                      "ints", "floats", "strings"};
  return kNames[static_cast<size_t>(type)];
}

std::string ToString(const Attribute& value) {
  return std::visit([](const auto& held) { return Format(held); }, value);
}

std::optional<Attribute> Coerce(const Attribute& value, AttrType type) {
  if (TypeOf(value) == type) return value;
  if (const auto* number = std::get_if<int64_t>(&value); number && type == AttrType::kFloat) {
    return static_cast<double>(*number);
  }
  if (const auto* list = std::get_if<Ints>(&value); list && type == AttrType::kFloats) {
    return Floats(list->begin(), list->end());
  }
  if (!IsEmptyList(value)) return std::nullopt;
  if (type == AttrType::kInts) return Ints();
  if (type == AttrType::kFloats) return Floats();
  if (type == AttrType::kStrings) return Strings();
  return std::nullopt;
}

const Attribute* Attributes::Find(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? nullptr : &found->second;
}

void Attributes::Set(std::string_view name, Attribute value) {
  values_.insert_or_assign(std::string(name), std::move(value));
}

const Attribute& Attributes::Get(std::string_view name) const {
  return values_.at(std::string(name));
}

}  // namespace opserve
