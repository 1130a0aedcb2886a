#ifndef OPSERVE_CLIENT_CLI_LOCAL_SERVER_H_
#define OPSERVE_CLIENT_CLI_LOCAL_SERVER_H_

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <string>

#include "core/base/status.h"

namespace opserve::cli {

// A server of this process's own, on a Unix socket that only this user can reach. It stops when
// this object or the process ends.
class LocalServer {
 public:
  // Returns once the socket is open.
  static absl::StatusOr<std::unique_ptr<LocalServer>> Start();
  ~LocalServer();

  std::string address() const { return "unix:" + (folder_ / "socket").string(); }

 private:
  std::filesystem::path folder_;
  pid_t process_ = 0;
};

}  // namespace opserve::cli

#endif  // OPSERVE_CLIENT_CLI_LOCAL_SERVER_H_
