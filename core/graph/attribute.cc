#include "core/graph/attribute.h"

#include <array>
#include <stdexcept>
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

Attributes::Attributes(std::initializer_list<Entry> entries) {
  for (const Entry& entry : entries) Set(entry);
}

Dims Attributes::SizeList(std::string_view name) const {
  if (const auto found = symbolic_.find(name); found != symbolic_.end()) return found->second;
  const Attribute& value = Get(name);
  return TypeOf(value) == AttrType::kInt ? Dims{std::get<int64_t>(value)} : std::get<Ints>(value);
}

const Attribute* Attributes::Find(std::string_view name) const {
  if (const auto found = symbolic_.find(name); found != symbolic_.end()) found->second.Pin();
  return FindExample(name);
}

const Attribute* Attributes::FindExample(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? nullptr : &found->second;
}

Attributes Attributes::WithValues(const std::function<Shape(const Dims&)>& value_of) const {
  Attributes result;
  result.values_ = values_;
  for (const auto& [name, sizes] : symbolic_) {
    Attribute& value = result.values_.at(name);
    Shape numbers = value_of(sizes);
    value = TypeOf(value) == AttrType::kInt ? Attribute(numbers[0]) : std::move(numbers);
  }
  return result;
}

const Attribute& Attributes::Get(std::string_view name) const {
  const Attribute* const value = Find(name);
  if (value == nullptr) throw std::out_of_range("there is no attribute " + Quote(name));
  return *value;
}

void Attributes::Set(Entry entry) {
  std::string name(entry.name);
  if (entry.sizes.is_constant()) {
    symbolic_.erase(name);
  } else {
    symbolic_[name] = std::move(entry.sizes);
  }
  values_.insert_or_assign(std::move(name), std::move(entry.value));
}

}  // namespace opserve
