#ifndef OPSERVE_SERVER_AUTH_WATCHED_FILES_H_
#define OPSERVE_SERVER_AUTH_WATCHED_FILES_H_

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "core/base/status.h"

namespace opserve {

// Small files that belong together and are replaced while the server runs, as Kubernetes replaces a
// Secret's. They are read again every second.
class WatchedFiles {
 public:
  struct File {
    std::string flag;
    std::string path;

    std::string Describe() const { return flag + " " + Quote(path); }
  };

  using Texts = std::vector<std::string>;
  // Puts the files' texts in force, or leaves everything as it was.
  using Apply = std::function<absl::Status(const Texts&)>;

  // Calls `apply` now, and from a thread after each change. Only the first failure is returned;
  // later ones are logged.
  static absl::StatusOr<std::unique_ptr<WatchedFiles>> Start(std::vector<File> files, Apply apply);

  // False while the files hold something that could not be put in force.
  bool in_force() const { return in_force_; }

 private:
  WatchedFiles(std::vector<File> files, Apply apply)
      : files_(std::move(files)), apply_(std::move(apply)) {}

  absl::StatusOr<Texts> Read() const;
  void Watch(const std::stop_token& stop, absl::StatusOr<Texts> seen);

  const std::vector<File> files_;
  const Apply apply_;
  std::atomic<bool> in_force_ = true;
  std::jthread thread_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_AUTH_WATCHED_FILES_H_
