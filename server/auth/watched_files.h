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

// Rereads a set of small files every second, so that they can be replaced while the server runs, as
// Kubernetes replaces the files of a Secret. Thread-safe.
class WatchedFiles {
 public:
  struct File {
    std::string flag;
    std::string path;

    std::string Describe() const { return flag + " " + Quote(path); }
  };

  using Texts = std::vector<std::string>;
  // Starts using the files' contents, or returns an error and changes nothing.
  using Apply = std::function<absl::Status(const Texts&)>;

  // Calls `apply` now, and from a thread after each change. Only the first failure is returned;
  // later ones are logged.
  static absl::StatusOr<std::unique_ptr<WatchedFiles>> Start(std::vector<File> files, Apply apply);

  // False while the files hold something that `apply` has refused, or cannot be read.
  bool in_force() const { return in_force_; }

 private:
  WatchedFiles(std::vector<File> files, Apply apply)
      : files_(std::move(files)), apply_(std::move(apply)) {}

  absl::StatusOr<Texts> Read() const;
  void Poll();

  const std::vector<File> files_;
  const Apply apply_;
  absl::StatusOr<Texts> seen_;  // The result of the last read.
  std::atomic<bool> in_force_ = true;
  std::jthread thread_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_AUTH_WATCHED_FILES_H_
