#include "core/kernel/thread_pool.h"

#include <hwy/cache_control.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <fstream>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "core/base/stopwatch.h"

namespace opserve {
namespace {

// An arena is a set of places for threads, and each loop that is running has one to itself. The
// most recently used is used next, since its helpers are probably still in it.
class Arenas {
 public:
  using Stock = std::list<tbb::task_arena>;

  // Returns a list of one arena, which can be given back without allocating.
  Stock Take(int threads) {
    const std::scoped_lock lock(mutex_);
    Stock& idle = idle_[threads];
    if (idle.empty()) {
      // Otherwise an idle helper spins for a millisecond, on a core that gRPC or a client needs.
      idle.emplace_back(threads, /*reserved_slots=*/1, tbb::task_arena::priority::normal,
                        tbb::task_arena::leave_policy::fast);
    }
    Stock taken;
    taken.splice(taken.end(), idle, idle.begin());
    return taken;
  }

  void GiveBack(int threads, Stock& taken) {
    const std::scoped_lock lock(mutex_);
    Stock& idle = idle_[threads];
    idle.splice(idle.begin(), taken);
  }

 private:
  std::mutex mutex_;
  std::map<int, Stock> idle_;
};

// The ids of the helpers, which never end. A helper cannot report a lack of memory, so the room is
// fixed.
std::array<std::atomic<pid_t>, 1024> helper_ids;
std::atomic<size_t> helper_count = 0;

void RegisterHelper() {
  thread_local bool registered = false;
  if (std::exchange(registered, true)) return;
  if (const size_t index = helper_count++; index < helper_ids.size()) helper_ids[index] = gettid();
}

double SecondsWaitedBy(pid_t thread) {
  uint64_t running = 0;
  uint64_t waiting = 0;
  std::ifstream(absl::StrCat("/proc/self/task/", thread, "/schedstat")) >> running >> waiting;
  return static_cast<double>(waiting) * 1e-9;
}

}  // namespace

double SecondsWaitedForCores() {
  double seconds = SecondsWaitedBy(gettid());
  for (size_t i = 0; i < std::min(helper_count.load(), helper_ids.size()); ++i) {
    seconds += SecondsWaitedBy(helper_ids[i]);
  }
  return seconds;
}

void StartThreadPool(int threads) {
  static std::mutex mutex;
  static int started = 0;
  static absl::NoDestructor<std::unique_ptr<tbb::global_control>> limit;
  const std::scoped_lock lock(mutex);
  if (threads <= started) return;
  started = threads;
  *limit =
      std::make_unique<tbb::global_control>(tbb::global_control::max_allowed_parallelism, threads);
  // oneTBB starts a thread when there is first work for it, and cannot report a failure to do so.
  WakeHelpers(threads, /*seconds=*/1);
}

bool WakeHelpers(int threads, double seconds) {
  struct Meeting {
    std::atomic<int> missing;
    double seconds;
    Stopwatch watch;
    std::atomic<bool> late = false;
  } meeting{threads, seconds};
  const auto attend = [](void* argument, int /*index*/) {
    auto& [missing, limit, watch, late] = *static_cast<Meeting*>(argument);
    for (--missing; missing > 0 && watch.seconds() < limit;) hwy::Pause();
    if (missing > 0) late = true;
  };
  if (threads > 1) RunOnThreads(threads, attend, &meeting);
  return !meeting.late;
}

void RunOnThreads(int threads, void (*run)(void*, int), void* argument) {
  static absl::NoDestructor<Arenas> arenas;
  Arenas::Stock arena = arenas->Take(threads);
  const absl::Cleanup give_back = [&] { arenas->GiveBack(threads, arena); };
  arena.front().execute([=] {
    // The static partitioner offers each index to the same helper every time, so a thread mostly
    // reads the data that it wrote in the step before.
    tbb::parallel_for(
        0, threads,
        [=](int i) {
          if (tbb::this_task_arena::current_thread_index() > 0) RegisterHelper();
          run(argument, i);
        },
        tbb::static_partitioner());
  });
}

}  // namespace opserve
