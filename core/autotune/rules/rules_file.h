#ifndef OPSERVE_CORE_AUTOTUNE_RULES_RULES_FILE_H_
#define OPSERVE_CORE_AUTOTUNE_RULES_RULES_FILE_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/autotune/rules/rule.h"

// The format of --rules, in which a server also stores the rules that requests add.

namespace opserve {

absl::StatusOr<std::vector<Rule>> ParseRules(std::string_view json);
std::string FormatRules(std::span<const Rule> rules);

// The text of deploy/rules.json.
std::string_view ShippedRules();

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_RULES_RULES_FILE_H_
