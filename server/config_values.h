#ifndef OPSERVE_SERVER_CONFIG_VALUES_H_
#define OPSERVE_SERVER_CONFIG_VALUES_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/status.h"

namespace opserve {

// Reads a size such as 4096, 500MB or 1.5GiB.
absl::StatusOr<uint64_t> ParseSize(std::string_view text);

// Says where a TOML text sets the flag that an error message names, as in "line 3: ". Returns "" if
// it does not.
std::string FindLineOf(std::string_view message, std::string_view toml);

}  // namespace opserve

#endif  // OPSERVE_SERVER_CONFIG_VALUES_H_
