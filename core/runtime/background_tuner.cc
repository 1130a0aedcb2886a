#include "core/runtime/background_tuner.h"

#include <sched.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <future>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/autotune/rules/active_rules.h"
#include "core/base/exceptions.h"
#include "core/base/thread_time.h"
#include "core/kernel/interruption.h"
#include "core/runtime/time_slicer.h"

namespace opserve {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kRetryInterval(200);
constexpr milliseconds kPollInterval(20);
// Between two problems, tuning switches to a plan that has taken this many times as long.
constexpr double kHotterRatio = 2;
// A tuned plan is first checked after this much use, and then whenever its use has grown this much.
constexpr uint64_t kRunsBeforeCheck = 20;
constexpr double kSecondsBeforeCheck = 0.5;
constexpr double kCheckIntervalGrowth = 8;
constexpr double kMinGain = 1.02;
constexpr double kNotDue = -1;

thread_local bool is_background_thread = false;

// An estimate of the time that requests have spent on what the plan lacks, or kNotDue.
double HeatOf(const CachedPlan& plan) {
  if (!plan.provisional()) return 0;
  uint64_t runs = plan.runs;
  bool due = runs >= plan.min_runs;
  for (const auto& item : plan.pending) {
    if (!item->is_due()) continue;
    due = true;
    runs = std::max<uint64_t>(runs, item->run_count);
  }
  return due ? static_cast<double>(runs) * plan.plan.record.seconds : kNotDue;
}

// A small plan is tuned at normal priority. On a busy machine, a thread of the lowest priority
// would wait longer for a core than the work takes.
bool IsSmall(const CachedPlan& plan) {
  constexpr size_t kMaxSteps = 16;
  constexpr size_t kMaxBytes = 512 << 10;
  return plan.plan.steps.size() <= kMaxSteps && plan.pending_bytes <= kMaxBytes;
}

// Any other thread preempts a SCHED_IDLE thread at once. Leaving SCHED_IDLE needs a privilege and
// may fail, so each attempt runs on a new thread.
void SetScheduling(pid_t thread, int policy) {
  const sched_param none{};
  sched_setscheduler(thread, policy, &none);
}

}  // namespace

BackgroundTuner::BackgroundTuner(Dependencies deps) : deps_(deps), budget_(deps.cores) {
  for (const auto& [device, pool] : deps.pools) slots_.try_emplace(device, *pool, deps.share);
  thread_ = std::thread([this] { Loop(); });
}

BackgroundTuner::~BackgroundTuner() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
    CancelAttempt();
  }
  changed_.notify_all();
  thread_.join();
}

bool BackgroundTuner::IsThisThread() { return is_background_thread; }

void BackgroundTuner::Add(const PlanPtr& provisional) {
  const std::scoped_lock lock(mutex_);
  if (tasks_.size() >= next_sweep_) {
    std::erase_if(tasks_, [](const Task& task) { return task.plan.expired(); });
    next_sweep_ = 2 * tasks_.size() + 64;
  }
  tasks_.push_back({provisional});
  changed_.notify_all();
}

void BackgroundTuner::RecordRun(const PlanPtr& plan, double seconds) {
  const uint64_t runs = ++plan->runs;
  const double served = plan->served_seconds += seconds;
  if (plan->provisional()) {
    if (runs > 1) budget_.Earn(seconds);
    return;
  }
  // If a model's plans keep losing, measuring again does not help, and is done ever more rarely.
  const double first =
      std::ldexp(kSecondsBeforeCheck,
                 2 * static_cast<int>(std::min<uint64_t>(plan->recipe.stats->plans_retuned, 8)));
  double checked_at = plan->checked_at;
  if (runs >= kRunsBeforeCheck && served >= std::max(first, kCheckIntervalGrowth * checked_at) &&
      !plan->entries.empty() && plan->recipe.options.device->info().is_host() &&
      plan->checked_at.compare_exchange_strong(checked_at, served)) {
    Add(plan);
  }
}

Ticket BackgroundTuner::Suspend() {
  {
    const std::scoped_lock lock(mutex_);
    ++suspensions_;
    CancelAttempt();
  }
  return {this, [](BackgroundTuner* self) {
            const std::scoped_lock lock(self->mutex_);
            --self->suspensions_;
            self->changed_.notify_all();
          }};
}

bool BackgroundTuner::Interrupt() {
  std::unique_lock lock(mutex_);
  if (attempt_ == nullptr) return false;
  CancelAttempt();
  const uint64_t ended = attempts_ended_;
  return changed_.wait_for(lock, std::chrono::seconds(10),
                           [&] { return attempts_ended_ != ended; });
}

void BackgroundTuner::CancelAttempt() {
  if (attempt_ != nullptr) attempt_->Cancel();
  // The caller may wait for the attempt to end, so restore its priority if that is allowed.
  if (idle_thread_ != 0) SetScheduling(idle_thread_, SCHED_OTHER);
}

void BackgroundTuner::SetIdleThread(pid_t thread) {
  std::unique_lock lock(mutex_);
  idle_thread_ = thread;
  lock.unlock();
  if (thread != 0) SetScheduling(thread, SCHED_IDLE);
}

std::list<BackgroundTuner::Task>::iterator BackgroundTuner::Hottest(double heat) {
  const Clock::time_point now = Clock::now();
  auto hottest = tasks_.end();
  for (auto next = tasks_.begin(); next != tasks_.end();) {
    const auto task = next++;
    if (const PlanPtr plan = task->plan.lock(); plan == nullptr) {
      tasks_.erase(task);
    } else if (const double own = HeatOf(*plan); task->due <= now && own > heat) {
      hottest = task;
      heat = own;
    }
  }
  return hottest;
}

void BackgroundTuner::Loop() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stopping_ || (suspensions_ == 0 && !tasks_.empty()); });
    if (stopping_) return;
    const auto hottest = Hottest(kNotDue);
    if (hottest == tasks_.end()) {
      changed_.wait_for(lock, kRetryInterval / 2);
      continue;
    }
    const Task task = std::move(*hottest);
    tasks_.erase(hottest);
    Cancellation cancellation;
    attempt_ = &cancellation;
    lock.unlock();
    const std::optional<Task> remaining = TryToTune(task, cancellation);
    lock.lock();
    if (remaining) tasks_.push_back(*remaining);
    attempt_ = nullptr;
    ++attempts_ended_;
    changed_.notify_all();
    // Pause after a cancellation, so that the caller can use the memory or the workers first.
    if (!cancellation.Check().ok()) {
      changed_.wait_for(lock, kRetryInterval, [this] { return stopping_; });
    }
  }
}

std::optional<BackgroundTuner::Task> BackgroundTuner::TryToTune(const Task& task,
                                                                Cancellation& cancellation) {
  const PlanPtr old = task.plan.lock();
  if (old == nullptr) return std::nullopt;
  const std::shared_ptr<const Model> model = old->recipe.owner.lock();
  const auto rebuild_on_new_thread = [&] {
    return std::async(std::launch::async, [&] { return Rebuild(*old, cancellation); }).get();
  };
  const absl::StatusOr<PlanPtr> better =
      model == nullptr ? NotFound("its model has gone") : CatchExceptions(rebuild_on_new_thread);
  const absl::Status& status = better.status();
  if (status.ok()) {
    if (*better == nullptr) return std::nullopt;
    std::atomic<int>& fruitless = old->recipe.stats->fruitless_plans;
    if (old->incomplete) {
      fruitless = (*better)->seconds_before > kMinGain * (*better)->seconds_after
                      ? 0
                      : std::min(fruitless + 1, 1000);
    }
    // Requests have already counted this plan's first lookups.
    (*better)->has_run = true;
    if (!deps_.plans.ReplaceProvisional(*better) || !(*better)->provisional()) return std::nullopt;
    // Other replicas are measuring the rest.
    return Task{*better, Clock::now() + kRetryInterval};
  }
  if (absl::IsCancelled(status)) return task;
  // A check that fails says nothing about the plan, which is checked again later.
  if (!old->provisional()) return std::nullopt;
  if (model != nullptr) spdlog::warn("cannot tune a plan in the background: {}", status.message());
  if (absl::IsResourceExhausted(status)) {
    constexpr int kMaxBackoffs = 10;
    const int backoffs = std::min(task.backoffs + 1, kMaxBackoffs);
    return Task{task.plan, Clock::now() + kRetryInterval * (1 << backoffs), backoffs};
  }
  // Drop the plan. The next request builds it again, and reports the error if it persists.
  deps_.plans.EraseByPrefix(old->recipe.key.text);
  return std::nullopt;
}

absl::StatusOr<PlanPtr> BackgroundTuner::Rebuild(const CachedPlan& old,
                                                 Cancellation& cancellation) {
  is_background_thread = true;
  if (!IsSmall(old)) SetIdleThread(gettid());
  const absl::Cleanup forget_thread = [this] { SetIdleThread(0); };
  Device& device = *old.recipe.options.device;
  const bool on_host = device.info().is_host();
  // This thread needs a CPU core even to tune a GPU, so the host's workers must leave it time too.
  const auto request_slots = [&] {
    return std::array{slots_.at(&device).Request(), slots_.at(&deps_.platform.host()).Request()};
  };
  std::array<Ticket, 2> slots = request_slots();
  TimeSlicer slicer(slots_.at(&device), cancellation, deps_.discarded_samples);
  double charged = 0;
  const auto charge = [&] {
    const double used = ThreadSeconds() + (on_host ? slicer.busy_seconds() * MaxThreads() : 0);
    return budget_.Spend(used - std::exchange(charged, used));
  };
  const absl::Cleanup charge_the_rest = [&] { charge(); };
  // Tuning can last minutes, and must stop timing a tactic that is banned meanwhile.
  const ActiveRules& rules = deps_.planner.rules();
  const auto check = [&, generation = rules.generation()]() -> absl::Status {
    while (true) {
      if (generation != rules.generation()) return absl::CancelledError("the rules have changed");
      ABSL_RETURN_IF_ERROR(YieldToHotterPlan(old));
      if (charge()) break;
      slots = {};
      std::this_thread::sleep_for(kPollInterval);
    }
    if (slots[0] == nullptr) slots = request_slots();
    return absl::OkStatus();
  };
  // An empty job, so that the build starts only once the workers have time for background work.
  ABSL_RETURN_IF_ERROR(slicer.RunOnWorker([](Worker&) { return absl::OkStatus(); }));
  ABSL_RETURN_IF_ERROR(check());
  ABSL_ASSIGN_OR_RETURN(const SpareWorkers::Loan worker,
                        deps_.pools.at(&device)->spares().Borrow(
                            /*for_tuning=*/true, [&] { return cancellation.Check(); }));
  if (on_host) slicer.set_own_worker(*worker);
  const HostAllocator& allocator = deps_.platform.allocator();
  const size_t max_bytes =
      std::min(deps_.max_bytes, allocator.limit_bytes() - allocator.used_bytes());
  Progress unused;
  const PlanningContext planning{*worker, cancellation, unused, &slicer};
  if (!old.provisional() && !old.untimed) {
    // The untuned plan may pack every weight anew.
    if (!deps_.planner.IsCurrent(old) ||
        old.recipe.graph->weights->bytes() + old.plan.host_arena_bytes > max_bytes) {
      return nullptr;
    }
    const Interruption interruption(check);
    ABSL_ASSIGN_OR_RETURN(const bool dropped, deps_.planner.DropEntriesIfSlower(old, planning));
    if (!dropped) return nullptr;
  }
  return deps_.planner.TuneAndBind(old.recipe, planning, {/*blocking=*/false, max_bytes, check},
                                   /*exact=*/false, /*retime=*/!old.provisional());
}

absl::Status BackgroundTuner::YieldToHotterPlan(const CachedPlan& current) {
  // TryToTune holds one reference, so a count of one means that the model was unloaded.
  if (current.recipe.owner.use_count() <= 1) return absl::CancelledError("its model has gone");
  const std::scoped_lock lock(mutex_);
  if (Hottest(kHotterRatio * std::max(HeatOf(current), 0.0)) == tasks_.end())
    return attempt_->Check();
  return absl::CancelledError("another plan is hotter");
}

}  // namespace opserve
