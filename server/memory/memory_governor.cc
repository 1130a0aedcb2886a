#include "server/memory/memory_governor.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "core/base/exceptions.h"
#include "core/base/numbers.h"
#include "core/runtime/background_tuner.h"
#include "core/runtime/engine.h"
#include "server/memory/heap.h"
#include "server/memory/process_usage.h"

namespace opserve {
namespace {

using std::chrono::milliseconds;

// Not counted toward the limit. Threads' stacks, connections and the like would otherwise use up a
// small --max-memory.
constexpr size_t kAllowanceBytes = 32 << 20;
// Free pages go back to the system when they have not been needed for this long.
constexpr std::chrono::seconds kUnusedAfter(2);
// The time that a call which has finished computing may take to begin its response.
constexpr milliseconds kEncodingTime(100);

size_t Excess(size_t bytes, size_t over) { return bytes - std::min(bytes, over); }

// The heap keeps this much in free pages, which saves page faults, and as much again in thread
// caches, which saves locking. Kept memory stays resident, so a small --max-memory keeps less.
size_t KeptFreeBytes(const HostAllocator& allocator) {
  return std::min<size_t>(16 << 20, allocator.limit_bytes() / 64);
}

}  // namespace

MemoryGovernor::MemoryGovernor(Parts parts, size_t base_bytes, double stall_seconds)
    : parts_(std::move(parts)),
      uncounted_bytes_(base_bytes + kAllowanceBytes),
      transfers_(absl::ToChronoNanoseconds(absl::Seconds(stall_seconds)),
                 [this](const std::string& peer) { return counters_.Read(peer); }),
      reads_(parts_.allocator, transfers_) {
  KeepFreePages();
  LimitThreadCaches(KeptFreeBytes(parts_.allocator));
  Measure();
  parts_.allocator.set_reclaimer([this](absl::FunctionRef<bool()> try_again) {
    // Background tuning may not evict anything or wait for memory.
    return !BackgroundTuner::IsThisThread() && (EvictUntil(try_again) || WaitUntil(try_again));
  });
  thread_ = std::thread([this] { Watch(); });
}

MemoryGovernor::~MemoryGovernor() {
  parts_.allocator.set_reclaimer(nullptr);
  stopping_.Notify();
  thread_.join();
}

void MemoryGovernor::Watch() {
  const HostAllocator& allocator = parts_.allocator;
  const auto is_within_limit = [&] {
    return allocator.untracked_bytes() == 0 || allocator.used_bytes() <= allocator.limit_bytes();
  };
  bool busy = false;
  const auto check = [&] {
    busy = transfers_.Inspect(/*memory_is_short=*/waiting_threads_ > 0);
    if (!EvictUntil(is_within_limit)) {
      transfers_.AbortArriving(
          ResourceExhausted("the messages that are arriving would pass the memory limit of ",
                            FormatBytes(allocator.limit_bytes()), " (--max-memory)"));
    }
    ReleaseUnusedPages();
    reads_.Advance();
    return absl::OkStatus();
  };
  while (!stopping_.WaitForNotificationWithTimeout(absl::Milliseconds(busy ? 10 : 50))) {
    CatchExceptions(check).IgnoreError();
  }
}

void MemoryGovernor::Measure() {
  const std::scoped_lock lock(measuring_);
  HostAllocator& allocator = parts_.allocator;
  // A buffer that is freed or filled between two of the readings must not look untracked.
  const size_t tracked_before = allocator.tracked_bytes();
  const std::optional<FreePages> free_before = CountFreePages();
  if (!free_before) return;
  const size_t resident = Excess(AnonymousResidentBytes(), uncounted_bytes_);
  const size_t tracked = std::max(tracked_before, allocator.tracked_bytes());
  const size_t free =
      std::max(free_before->resident_bytes, CountFreePages().value_or(FreePages()).resident_bytes);
  allocator.set_untracked_bytes(Excess(resident, tracked + free));
  if (resident > allocator.limit_bytes()) ReleaseFreePages(resident - allocator.limit_bytes());

  const std::optional<size_t> spare = SpareAddressSpace();
  // Free pages are fragmented, so only half of them count as reusable.
  const size_t reusable = (free + free_before->released_bytes) / 2;
  allocator.set_system_limit_bytes(spare ? tracked + *spare + reusable
                                         : std::numeric_limits<size_t>::max());
}

void MemoryGovernor::ReleaseUnusedPages() {
  unused_bytes_ = std::min(unused_bytes_, CountFreePages().value_or(FreePages()).resident_bytes);
  if (Clock::now() < next_release_) return;
  const size_t kept = KeptFreeBytes(parts_.allocator);
  if (unused_bytes_ > kept) ReleaseFreePages(unused_bytes_ - kept);
  unused_bytes_ = std::numeric_limits<size_t>::max();
  next_release_ = Clock::now() + kUnusedAfter;
}

bool MemoryGovernor::EvictUntil(absl::FunctionRef<bool()> enough) {
  do {
    Measure();
    if (enough()) return true;
  } while (parts_.engine.FreeMemory(parts_.evict_graph));
  return false;
}

// The caller may hold a worker, and then other requests wait for it. So it waits only while memory
// is about to be freed, and no longer than it takes to detect a stalled transfer.
bool MemoryGovernor::WaitUntil(absl::FunctionRef<bool()> enough) {
  ++waiting_threads_;
  const absl::Cleanup leave = [this] { --waiting_threads_; };
  const Clock::time_point end = Clock::now() + transfers_.stall_time() / 4 + milliseconds(1000);
  Clock::time_point give_up_at = Clock::now();
  if (parts_.calls_in_progress() > 1) give_up_at += kEncodingTime;
  while (true) {
    if (transfers_.WillFreeMemory() || parts_.engine.load().batches > waiting_threads_) {
      give_up_at = Clock::now() + kEncodingTime;
    }
    if (Clock::now() >= std::min(end, give_up_at)) break;
    std::this_thread::sleep_for(milliseconds(5));
    if (EvictUntil(enough)) return true;
  }
  return false;
}

}  // namespace opserve
