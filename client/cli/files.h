#ifndef OPSERVE_CLIENT_CLI_FILES_H_
#define OPSERVE_CLIENT_CLI_FILES_H_

#include <string>
#include <string_view>

#include "core/base/status.h"

namespace opserve::cli {

absl::StatusOr<std::string> ReadFile(const std::string& path);
absl::Status WriteFile(const std::string& path, std::string_view bytes);

}  // namespace opserve::cli

#endif  // OPSERVE_CLIENT_CLI_FILES_H_
