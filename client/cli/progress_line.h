#ifndef OPSERVE_CLIENT_CLI_PROGRESS_LINE_H_
#define OPSERVE_CLIENT_CLI_PROGRESS_LINE_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>

#include "client/cpp/client.h"

namespace opserve::cli {

// Shows the progress of slow work on stderr until it is destroyed. On a terminal it redraws one
// line; elsewhere it prints a line every few seconds. Any thread may call the callback.
class ProgressLine {
 public:
  explicit ProgressLine(std::string activity);
  ~ProgressLine();

  client::ProgressCallback Callback();

 private:
  void Show();

  const std::string activity_;
  std::atomic<int> percent_ = -1;
  std::mutex mutex_;
  std::condition_variable ended_;
  bool done_ = false;
  std::thread thread_;
};

}  // namespace opserve::cli

#endif  // OPSERVE_CLIENT_CLI_PROGRESS_LINE_H_
