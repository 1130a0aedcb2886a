#ifndef OPSERVE_CORE_RUNTIME_ERROR_MONITOR_H_
#define OPSERVE_CORE_RUNTIME_ERROR_MONITOR_H_

#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "core/runtime/budget_choices.h"
#include "core/runtime/request.h"

namespace opserve {

// Runs a few of the requests that had an error budget again, exactly, and withdraws the choice of
// one whose error was over. Thread-safe.
class ErrorMonitor {
 public:
  // An answered request. Its tensors are held until it has been checked.
  struct Sample {
    std::weak_ptr<const Model> model;
    std::shared_ptr<const BudgetChoice> choice;
    RunOptions options;
    NamedTensors feeds;
    NamedTensors outputs;
    std::chrono::steady_clock::time_point taken = std::chrono::steady_clock::now();
  };

  struct Dependencies {
    BudgetChoices& choices;
    std::function<bool()> is_idle;
    std::function<absl::StatusOr<RunResult>(const Model&, const Sample&, RunControl&)> run_exactly;
  };

  // A check cannot be split, so it waits for a pause that is likely to last.
  static constexpr std::chrono::milliseconds kIdleTime{500};

  explicit ErrorMonitor(Dependencies deps);
  ~ErrorMonitor();

  // Counts a request of the model, and returns whether it should become a sample.
  bool Wants(const Model& model);
  void Add(Sample sample);

  // Frees their memory. Returns whether there were any.
  bool DropSamples();

 private:
  void CheckSamples(const std::stop_token& stop);
  void Check(const Sample& sample);

  const Dependencies deps_;
  RunControl control_;
  std::mutex mutex_;
  std::deque<Sample> samples_;
  std::jthread thread_;  // It starts with the first sample.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_ERROR_MONITOR_H_
