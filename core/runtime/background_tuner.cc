#include "core/runtime/background_tuner.h"

#include <sched.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <future>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/autotune/rules/active_rules.h"
#include "core/base/exceptions.h"
#include "core/runtime/time_slicer.h"

namespace opserve {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kRetryInterval(200);
// Between two problems, tuning switches to a plan that has run more than this many times as often.
constexpr uint64_t kHotterRatio = 2;

thread_local bool is_background_thread = false;

uint64_t RunCountOf(const CachedPlan& plan) {
  uint64_t runs = 0;
  for (const auto& item : plan.pending) runs = std::max<uint64_t>(runs, item->run_count);
  return runs;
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

BackgroundTuner::BackgroundTuner(Dependencies deps) : deps_(deps) {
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

std::list<BackgroundTuner::Task>::iterator BackgroundTuner::Hottest(uint64_t min_runs) {
  const Clock::time_point now = Clock::now();
  auto hottest = tasks_.end();
  for (auto next = tasks_.begin(); next != tasks_.end();) {
    const auto task = next++;
    if (const PlanPtr plan = task->plan.lock(); plan == nullptr) {
      tasks_.erase(task);
    } else if (const uint64_t runs = RunCountOf(*plan); task->due <= now && runs >= min_runs) {
      hottest = task;
      min_runs = runs + 1;
    }
  }
  return hottest;
}

void BackgroundTuner::Loop() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stopping_ || (suspensions_ == 0 && !tasks_.empty()); });
    if (stopping_) return;
    const auto hottest = Hottest(0);
    if (hottest == tasks_.end()) {
      changed_.wait_for(lock, kRetryInterval / 4);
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
    // Requests have already counted this plan's first lookups.
    (*better)->has_run = true;
    if (!deps_.plans.ReplaceProvisional(*better) || !(*better)->provisional()) return std::nullopt;
    // Other replicas are measuring the rest.
    return Task{*better, Clock::now() + kRetryInterval};
  }
  if (absl::IsCancelled(status)) return task;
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
  // This thread needs a CPU core even to tune a GPU, so the host's workers must leave it time too.
  const std::array slots = {slots_.at(&device).Request(),
                            slots_.at(&deps_.platform.host()).Request()};
  TimeSlicer slicer(slots_.at(&device), cancellation, deps_.discarded_samples);
  // An empty job, so that the build starts only once the workers have time for background work.
  ABSL_RETURN_IF_ERROR(slicer.RunOnWorker([](Worker&) { return absl::OkStatus(); }));
  ABSL_RETURN_IF_ERROR(YieldToHotterPlan(old));
  ABSL_ASSIGN_OR_RETURN(const SpareWorkers::Loan worker,
                        deps_.pools.at(&device)->spares().Borrow(
                            /*for_tuning=*/true, [&] { return cancellation.Check(); }));
  const HostAllocator& allocator = deps_.platform.allocator();
  // Tuning can last minutes, and must stop timing a tactic that is banned meanwhile.
  const ActiveRules& rules = deps_.planner.rules();
  const auto check = [&, generation = rules.generation()] {
    return generation == rules.generation() ? YieldToHotterPlan(old)
                                            : absl::CancelledError("the rules have changed");
  };
  const size_t max_bytes =
      std::min(deps_.max_bytes, allocator.limit_bytes() - allocator.used_bytes());
  Progress unused;
  return deps_.planner.TuneAndBind(old.recipe, {*worker, cancellation, unused, &slicer},
                                   {/*blocking=*/false, max_bytes, check});
}

absl::Status BackgroundTuner::YieldToHotterPlan(const CachedPlan& current) {
  // TryToTune holds one reference, so a count of one means that the model was unloaded.
  if (current.recipe.owner.use_count() <= 1) return absl::CancelledError("its model has gone");
  const std::scoped_lock lock(mutex_);
  if (Hottest(kHotterRatio * RunCountOf(current) + 1) == tasks_.end()) return attempt_->Check();
  return absl::CancelledError("another plan is hotter");
}

}  // namespace opserve
