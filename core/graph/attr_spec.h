#ifndef OPSERVE_CORE_GRAPH_ATTR_SPEC_H_
#define OPSERVE_CORE_GRAPH_ATTR_SPEC_H_

#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/graph/attribute.h"

namespace opserve {

// Declares one attribute of an op, which is required unless it has a default. Once its schema is
// registered it never changes, and any thread may read it.
class AttrSpec {
 public:
  // Receives a value of the declared type.
  using Checker = std::function<absl::Status(const Attribute&)>;

  AttrSpec(std::string name, AttrType type, std::string doc);

  AttrSpec& Default(const Attribute& value);

  // Ranges apply to a number or to each number of a list, and fail with OUT_OF_RANGE.
  AttrSpec& GreaterThan(double bound);
  AttrSpec& AtLeast(double bound);
  AttrSpec& AtMost(double bound);

  // These fail with INVALID_ARGUMENT.
  AttrSpec& OneOf(const Strings& choices);
  AttrSpec& Length(const Ints& choices);

  // `rule` describes the checker to users. Its status reaches them with its own code and message.
  AttrSpec& Check(std::string rule, Checker checker);

  // Returns the value in the declared type, if it passes every check.
  absl::StatusOr<Attribute> Accept(const Attribute& value) const;

  // Sets the attribute, an int or a list of ints, to sizes that may be symbolic. The checks become
  // guards.
  absl::Status AcceptSizes(const Dims& sizes, Attributes& attrs) const;

  const std::string& name() const { return name_; }
  AttrType type() const { return type_; }
  const std::string& doc() const { return doc_; }
  const std::optional<Attribute>& default_value() const { return default_; }
  const Strings& rules() const { return rules_; }

 private:
  AttrSpec& AddChecker(std::string rule, Checker checker);
  AttrSpec& Range(const std::string& rule, const std::function<bool(double)>& holds);

  std::string name_;
  AttrType type_;
  std::string doc_;
  std::optional<Attribute> default_;
  Strings rules_;
  std::vector<Checker> checkers_;
  // The integers that the ranges allow.
  double low_ = -std::numeric_limits<double>::infinity();
  double high_ = std::numeric_limits<double>::infinity();
  bool has_own_checker_ = false;
};

AttrSpec BoolAttr(std::string name, std::string doc);
AttrSpec IntAttr(std::string name, std::string doc);
AttrSpec FloatAttr(std::string name, std::string doc);
AttrSpec StringAttr(std::string name, std::string doc);
AttrSpec IntsAttr(std::string name, std::string doc);
AttrSpec FloatsAttr(std::string name, std::string doc);

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_ATTR_SPEC_H_
