#ifndef OPSERVE_CORE_GRAPH_ATTRIBUTE_H_
#define OPSERVE_CORE_GRAPH_ATTRIBUTE_H_

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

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
class Attributes {
 public:
  using Map = std::map<std::string, Attribute, std::less<>>;

  Attributes() = default;
  Attributes(std::initializer_list<Map::value_type> values) : values_(values) {}

  bool Bool(std::string_view name) const { return std::get<bool>(Get(name)); }
  int64_t Int(std::string_view name) const { return std::get<int64_t>(Get(name)); }
  double Float(std::string_view name) const { return std::get<double>(Get(name)); }
  const std::string& String(std::string_view name) const {
    return std::get<std::string>(Get(name));
  }
  const Ints& IntList(std::string_view name) const { return std::get<Ints>(Get(name)); }
  const Floats& FloatList(std::string_view name) const { return std::get<Floats>(Get(name)); }

  const Attribute* Find(std::string_view name) const;
  void Set(std::string_view name, Attribute value);

  Map::const_iterator begin() const { return values_.begin(); }
  Map::const_iterator end() const { return values_.end(); }

 private:
  const Attribute& Get(std::string_view name) const;

  Map values_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_ATTRIBUTE_H_
