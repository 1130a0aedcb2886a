#include "core/runtime/error_monitor.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "core/base/exceptions.h"
#include "core/base/periodic_task.h"
#include "core/runtime/calibration.h"

namespace opserve {
namespace {

constexpr size_t kMaxSamples = 4;
// The first requests are all checked, and later ever fewer, down to one in this many.
constexpr uint64_t kMaxInterval = 200;
constexpr std::chrono::milliseconds kPollInterval(100);
// A server that is never idle still has to find out that its answers are wrong.
constexpr std::chrono::seconds kMaxWaitForIdle(20);

}  // namespace

ErrorMonitor::ErrorMonitor(Dependencies deps) : deps_(std::move(deps)) {}

ErrorMonitor::~ErrorMonitor() { control_.cancellation.Cancel(); }

bool ErrorMonitor::Wants(const Model& model) {
  ModelStats& stats = *model.stats();
  if (++stats.unsampled_requests <= std::min(stats.error_checks / 2, kMaxInterval)) return false;
  const std::scoped_lock lock(mutex_);
  // One model must not keep the others from being checked.
  const size_t own = std::ranges::count_if(samples_, [&](const Sample& sample) {
    return !sample.model.owner_before(model.weak_from_this()) &&
           !model.weak_from_this().owner_before(sample.model);
  });
  if (samples_.size() >= 2 * kMaxSamples || own >= kMaxSamples) return false;
  stats.unsampled_requests = 0;
  return true;
}

void ErrorMonitor::Add(Sample sample) {
  const std::scoped_lock lock(mutex_);
  samples_.push_back(std::move(sample));
  if (thread_.joinable()) return;
  thread_ = RepeatEvery(kPollInterval, [this](const std::stop_token& stop) {
    CatchExceptions([&] {
      CheckSamples(stop);
      return absl::OkStatus();
    }).IgnoreError();
  });
}

bool ErrorMonitor::DropSamples() {
  const std::scoped_lock lock(mutex_);
  const bool had_any = !samples_.empty();
  samples_.clear();
  return had_any;
}

void ErrorMonitor::CheckSamples(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const bool idle = deps_.is_idle();
    std::unique_lock lock(mutex_);
    const auto now = std::chrono::steady_clock::now();
    if (samples_.empty() || (!idle && now < samples_.front().taken + kMaxWaitForIdle)) return;
    const Sample sample = std::move(samples_.front());
    samples_.pop_front();
    // Under load, the checks are spread out.
    if (!idle && !samples_.empty()) samples_.front().taken = now;
    lock.unlock();
    Check(sample);
  }
}

void ErrorMonitor::Check(const Sample& sample) {
  const std::shared_ptr<const Model> model = sample.model.lock();
  if (model == nullptr || model->unloaded()) return;
  const absl::StatusOr<RunResult> exact = deps_.run_exactly(*model, sample, control_);
  if (!exact.ok()) return;
  const double error = ErrorOf(sample.outputs, exact->outputs);
  ModelStats& stats = *model->stats();
  if (error > sample.options.max_error) {
    const std::string reason = absl::StrFormat("a request had an error of %.3g, over max_error=%g",
                                               error, sample.options.max_error);
    deps_.choices.Withdraw(*sample.choice, reason);
    spdlog::warn("model {} runs exactly until it is tuned again: {}", model->handle().substr(0, 12),
                 reason);
    ++stats.budget_violations;
  }
  stats.observed_error = std::max<double>(stats.observed_error, error);
  ++stats.error_checks;
}

}  // namespace opserve
