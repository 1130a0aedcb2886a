#include "core/base/heap_reserve.h"

#include <sys/mman.h>

#include <atomic>
#include <cstddef>
#include <mutex>
#include <new>

namespace opserve {
namespace {

// The reserve's pages are never touched, so it takes address space and no RAM.
constexpr size_t kMaxReserveBytes = size_t{32} << 20;
constexpr size_t kMinReserveBytes = size_t{4} << 20;

std::mutex mutex;
void* reserve = nullptr;
size_t reserve_bytes = 0;
std::atomic<bool> released = false;

// The new-handler. When it returns, operator new tries the allocation again.
void ReleaseReserve() {
  // Another thread may have released the reserve after this thread's allocation failed, so each
  // thread retries once before it throws.
  thread_local bool has_retried = false;
  const std::scoped_lock lock(mutex);
  if (released.exchange(true)) {
    has_retried = !has_retried;
    if (!has_retried) throw std::bad_alloc();
    return;
  }
  munmap(reserve, reserve_bytes);
}

}  // namespace

void KeepHeapReserve() {
  released = true;
  RenewHeapReserve();
  std::set_new_handler(ReleaseReserve);
}

bool RenewHeapReserve() {
  if (!released) return true;
  const std::scoped_lock lock(mutex);
  // The heap may never return what it took from the last reserve, so accept a smaller one.
  for (size_t bytes = kMaxReserveBytes; released && bytes >= kMinReserveBytes; bytes /= 2) {
    reserve = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    reserve_bytes = bytes;
    released = reserve == MAP_FAILED;
  }
  return !released;
}

}  // namespace opserve
