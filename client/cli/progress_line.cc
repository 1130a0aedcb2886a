#include "client/cli/progress_line.h"

#include <unistd.h>

#include <chrono>
#include <iostream>
#include <utility>

#include "absl/strings/str_format.h"
#include "core/base/stopwatch.h"

namespace opserve::cli {

ProgressLine::ProgressLine(std::string activity)
    : activity_(std::move(activity)), thread_(&ProgressLine::Show, this) {}

ProgressLine::~ProgressLine() {
  {
    const std::scoped_lock lock(mutex_);
    done_ = true;
  }
  ended_.notify_one();
  thread_.join();
}

client::ProgressCallback ProgressLine::Callback() {
  return [this](uint64_t done, uint64_t total) {
    if (total > 0) percent_ = static_cast<int>(100 * done / total);
  };
}

void ProgressLine::Show() {
  constexpr std::string_view kClearLine = "\r\033[K";
  const bool terminal = isatty(STDERR_FILENO) != 0;
  const std::chrono::milliseconds interval(terminal ? 250 : 2000);
  const Stopwatch watch;
  std::unique_lock lock(mutex_);
  while (!ended_.wait_for(lock, interval, [this] { return done_; })) {
    const int percent = percent_;
    const std::string line =
        absl::StrFormat("%s: %s%.0f s", activity_,
                        percent < 0 ? "" : absl::StrFormat("%d%%, ", percent), watch.seconds());
    std::cerr << (terminal ? kClearLine : "") << line << (terminal ? "" : "\n") << std::flush;
  }
  if (terminal) std::cerr << kClearLine << std::flush;
}

}  // namespace opserve::cli
