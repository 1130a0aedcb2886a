#include "core/kernel/parallel.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/container/fixed_array.h"
#include "core/kernel/thread_pool.h"

namespace opserve {
namespace {

using Clock = std::chrono::steady_clock;

struct ThreadState {
  int max_threads = 1;
  Team team;
  int index = 0;
};

constinit thread_local ThreadState state;

class Loop {
 public:
  Loop(int64_t count, int threads, absl::FunctionRef<void(int64_t, int64_t)> body)
      : body_(body), shares_(threads), min_piece_(std::max<int64_t>(count / threads / 16, 1)) {
    for (int i = 0; i < threads; ++i) {
      shares_[i].next.store(count * i / threads, std::memory_order_relaxed);
      shares_[i].end = count * (i + 1) / threads;
    }
  }

  void Run() {
    // oneTBB orders these too, but ThreadSanitizer cannot see into it.
    helpers_.store(0, std::memory_order_release);
    const absl::Cleanup see_results = [this] { helpers_.load(std::memory_order_acquire); };
    const auto join = [](void* self, int index) {
      index == 0 ? static_cast<Loop*>(self)->Lead() : static_cast<Loop*>(self)->Help(index);
    };
    RunOnThreads(static_cast<int>(shares_.size()), join, this);
  }

 private:
  // Each has its own cache line.
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  // oneTBB waits by yielding the core, and a busy neighbour then keeps it for milliseconds. So this
  // spins first, for as long as a helper's last piece could take if it is not preempted.
  void Lead() {
    constexpr std::chrono::microseconds kLateness(100);
    const Clock::time_point start = Clock::now();
    TakePieces(0);
    if (helpers_.load(std::memory_order_relaxed) == 0) return;
    const Clock::time_point now = Clock::now();
    const Clock::time_point limit = now + (now - start) + kLateness;
    while (helpers_.load(std::memory_order_relaxed) > 0 && Clock::now() < limit) hwy::Pause();
  }

  void Help(int index) {
    helpers_.load(std::memory_order_acquire);
    helpers_.fetch_add(1, std::memory_order_relaxed);
    const absl::Cleanup leave = [this] { helpers_.fetch_sub(1, std::memory_order_release); };
    TakePieces(index);
  }

  // Pieces get smaller toward the end of a share, so that the threads finish at the same time.
  void TakePieces(int index) {
    const ThreadState outer = std::exchange(state, {state.max_threads, {1}, index});
    const absl::Cleanup restore = [&] { state = outer; };
    for (size_t turn = 0; turn < shares_.size(); ++turn) {
      Share& share = shares_[(index + turn) % shares_.size()];
      int64_t begin = share.next.load(std::memory_order_relaxed);
      while (begin < share.end) {
        const int64_t size = std::max((share.end - begin) / 2, min_piece_);
        const int64_t end = std::min(begin + size, share.end);
        if (!share.next.compare_exchange_weak(begin, end, std::memory_order_relaxed)) continue;
        body_(begin, end);
        begin = end;
      }
    }
  }

  const absl::FunctionRef<void(int64_t, int64_t)> body_;
  absl::FixedArray<Share, 16> shares_;
  const int64_t min_piece_;
  alignas(64) std::atomic<int> helpers_;  // Those that are taking pieces.
};

}  // namespace

int MaxThreads() { return state.max_threads; }

void SetMaxThreads(int threads) { state.max_threads = threads; }

Team CurrentTeam() { return state.team; }

void SetTeam(Team team) { state.team = team; }

int TeamShares() {
  return state.team.fixed_shares ? state.max_threads
                                 : std::min(state.team.threads, state.max_threads);
}

int ThreadIndex() { return state.index; }

void ParallelPieces(int64_t count, bool parallel, absl::FunctionRef<void(int64_t, int64_t)> body) {
  const int64_t threads = std::min<int64_t>(count, std::min(state.team.threads, state.max_threads));
  if (parallel && threads > 1) {
    Loop(count, static_cast<int>(threads), body).Run();
  } else if (count > 0) {
    body(0, count);
  }
}

}  // namespace opserve
