#ifndef OPSERVE_CORE_BASE_SUGGEST_H_
#define OPSERVE_CORE_BASE_SUGGEST_H_

#include <string>
#include <string_view>
#include <vector>

namespace opserve {

// Returns "; did you mean 'x'?" for the known names most like `name`. If none is similar, it lists
// the first few instead. Returns "" if `known` is empty.
std::string Suggest(std::string_view name, const std::vector<std::string>& known);

// Returns "'a', 'b', 'c'", ending in "and N more" when there are many.
std::string QuoteAll(const std::vector<std::string>& names);

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_SUGGEST_H_
