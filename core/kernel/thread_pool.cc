#include "core/kernel/thread_pool.h"

#include <hwy/cache_control.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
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

}  // namespace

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

void WakeHelpers(int threads, double seconds) {
  struct Meeting {
    std::atomic<int> missing;
    double seconds;
    Stopwatch watch;
  } meeting{threads, seconds};
  const auto attend = [](void* argument, int /*index*/) {
    auto& [missing, limit, watch] = *static_cast<Meeting*>(argument);
    for (--missing; missing > 0 && watch.seconds() < limit;) hwy::Pause();
  };
  if (threads > 1) RunOnThreads(threads, attend, &meeting);
}

void RunOnThreads(int threads, void (*run)(void*, int), void* argument) {
  static absl::NoDestructor<Arenas> arenas;
  Arenas::Stock arena = arenas->Take(threads);
  const absl::Cleanup give_back = [&] { arenas->GiveBack(threads, arena); };
  arena.front().execute([=] {
    // The static partitioner offers each index to the same helper every time, so a thread mostly
    // reads the data that it wrote in the step before.
    tbb::parallel_for(0, threads, [=](int i) { run(argument, i); }, tbb::static_partitioner());
  });
}

}  // namespace opserve
