#ifndef OPSERVE_CORE_GRAPH_ATTRIBUTE_H_
#define OPSERVE_CORE_GRAPH_ATTRIBUTE_H_

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "core/graph/dim.h"

namespace opserve {

using Ints = std::vector<int64_t>;
using Floats = std::vector<double>;
using Strings = std::vector<std::string>;

using Attribute = std::variant<bool, int64_t, double, std::string, Ints, Floats, Strings>;

// In the order of Attribute's alternatives.
enum class AttrType : uint8_t { kBool, kInt, kFloat, kString, kInts, kFloats, kStrings };

inline AttrType TypeOf(const Attribute& value) { return static_cast<AttrType>(value.index()); }
std::string_view Name(AttrType type);
std::string ToString(const Attribute& value);

// Converts where nothing is lost: integers to floats, and an empty list to any list.
std::optional<Attribute> Coerce(const Attribute& value, AttrType type);

// An op's attributes by name. The typed getters throw unless the attribute is there with that type,
// as all that the schema declares are. Any thread may read it while none changes it.
//
// While a model is compiled, an int or a list of ints may be set to symbolic sizes. Size and
// SizeList return those. The other getters pin them, and iteration gives their examples.
class Attributes {
 public:
  using Map = std::map<std::string, Attribute, std::less<>>;

  // An element of an initializer list.
  struct Entry {
    Entry(std::string_view name, Attribute value) : name(name), value(std::move(value)) {}
    template <std::same_as<Dim> Size>
    Entry(std::string_view name, Size size) : name(name), value(size.example()), sizes{size} {}
    template <std::same_as<Dims> List>
    Entry(std::string_view name, List list)
        : name(name), value(list.example()), sizes(std::move(list)) {}

    std::string_view name;
    Attribute value;
    Dims sizes;
  };

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries);

  bool Bool(std::string_view name) const { return std::get<bool>(Get(name)); }
  int64_t Int(std::string_view name) const { return std::get<int64_t>(Get(name)); }
  double Float(std::string_view name) const { return std::get<double>(Get(name)); }
  const std::string& String(std::string_view name) const {
    return std::get<std::string>(Get(name));
  }
  const Ints& IntList(std::string_view name) const { return std::get<Ints>(Get(name)); }
  const Floats& FloatList(std::string_view name) const { return std::get<Floats>(Get(name)); }

  Dim Size(std::string_view name) const { return SizeList(name).at(0); }
  Dims SizeList(std::string_view name) const;  // An int is a list of one.

  const Attribute* Find(std::string_view name) const;
  const Attribute* FindExample(std::string_view name) const;
  bool IsSymbolic(std::string_view name) const { return symbolic_.contains(name); }

  void Set(std::string_view name, Attribute value) { Set({name, std::move(value)}); }
  void SetSize(std::string_view name, Dim size) { Set({name, size}); }
  void SetSizeList(std::string_view name, const Dims& sizes) { Set({name, sizes}); }

  // Returns a copy in which `value_of` has replaced the symbolic sizes by numbers.
  Attributes WithValues(const std::function<Shape(const Dims&)>& value_of) const;

  Map::const_iterator begin() const { return values_.begin(); }
  Map::const_iterator end() const { return values_.end(); }

 private:
  const Attribute& Get(std::string_view name) const;
  void Set(Entry entry);

  Map values_;
  std::map<std::string, Dims, std::less<>> symbolic_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_ATTRIBUTE_H_
