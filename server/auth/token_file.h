#ifndef OPSERVE_SERVER_AUTH_TOKEN_FILE_H_
#define OPSERVE_SERVER_AUTH_TOKEN_FILE_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "server/auth/access_options.h"
#include "server/auth/watched_files.h"

namespace opserve {

std::string_view Name(Role role);

struct Bearer {
  Role role;
  int line;  // Identifies the token in logs.
};

// The bearer tokens of --token-file, one "ROLE TOKEN" to a line. Thread-safe.
class TokenFile {
 public:
  // No error quotes the file, since any word in it may be a token.
  static absl::StatusOr<std::unique_ptr<TokenFile>> Open(const std::string& path);

  // Compares in constant time, so that timing reveals nothing about the stored tokens.
  std::optional<Bearer> Find(std::string_view token) const;

  // False while the file is invalid and earlier tokens are still used.
  bool in_force() const { return file_->in_force(); }

 private:
  struct Entry {
    std::string digest;
    Bearer bearer;
  };
  using Entries = std::vector<Entry>;

  TokenFile() = default;

  static absl::StatusOr<Entries> Parse(std::string_view text);
  absl::Status Apply(std::string_view text);

  mutable std::mutex mutex_;
  Entries entries_;
  std::unique_ptr<WatchedFiles> file_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_AUTH_TOKEN_FILE_H_
