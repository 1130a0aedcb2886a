#ifndef OPSERVE_TESTS_UNIT_SUPPORT_H_
#define OPSERVE_TESTS_UNIT_SUPPORT_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace opserve {

using ::absl::StatusCode;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// conda-forge's Abseil comes without the library of its own status matchers.
inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

MATCHER_P2(StatusIs, code, message, "") {
  const absl::Status status = StatusOf(arg);
  *result_listener << status;
  return status.code() == code && ::testing::Value(std::string(status.message()), message);
}
inline auto StatusIs(StatusCode code) { return StatusIs(code, ::testing::_); }
inline auto IsOk() { return StatusIs(StatusCode::kOk); }

MATCHER_P(IsOkAndHolds, value, "") {
  return arg.ok() && ::testing::ExplainMatchResult(value, *arg, result_listener);
}

// A new folder, removed with all that is in it.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

  // Creates the folders on the way too.
  std::filesystem::path Write(const std::string& name, const std::string& text) const;

 private:
  std::filesystem::path path_;
};

// The folder with bin/ and lib/.
std::filesystem::path BuildFolder();

}  // namespace opserve

#endif  // OPSERVE_TESTS_UNIT_SUPPORT_H_
