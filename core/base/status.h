#ifndef OPSERVE_CORE_BASE_STATUS_H_
#define OPSERVE_CORE_BASE_STATUS_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"  // IWYU pragma: export
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace opserve {

// Each builds a status whose message is its arguments, concatenated.
template <typename... Parts>
absl::Status InvalidArgument(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}
template <typename... Parts>
absl::Status OutOfRange(const Parts&... parts) {
  return absl::OutOfRangeError(absl::StrCat(parts...));
}
template <typename... Parts>
absl::Status NotFound(const Parts&... parts) {
  return absl::NotFoundError(absl::StrCat(parts...));
}
template <typename... Parts>
absl::Status Unimplemented(const Parts&... parts) {
  return absl::UnimplementedError(absl::StrCat(parts...));
}
template <typename... Parts>
absl::Status FailedPrecondition(const Parts&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}
template <typename... Parts>
absl::Status ResourceExhausted(const Parts&... parts) {
  return absl::ResourceExhaustedError(absl::StrCat(parts...));
}
template <typename... Parts>
absl::Status Internal(const Parts&... parts) {
  return absl::InternalError(absl::StrCat(parts...));
}

// Returns "`context`: message" with the same code. An OK status stays OK.
absl::Status WithContext(const absl::Status& status, std::string_view context);

// Quotes a user's text for an error message or a log line. The result is escaped, valid UTF-8, and
// truncated if the text is long.
std::string Quote(std::string_view text);

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_STATUS_H_
