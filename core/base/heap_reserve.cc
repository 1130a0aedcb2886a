#include "core/base/heap_reserve.h"

#include <sys/mman.h>

#include <atomic>
#include <cstddef>
#include <mutex>
#include <new>

namespace opserve {
namespace {

// Its pages are never touched, so it takes address space and no RAM.
constexpr size_t kMostBytes = size_t{32} << 20;
constexpr size_t kLeastBytes = size_t{4} << 20;

std::mutex mutex;
void* reserve = nullptr;
size_t reserve_bytes = 0;
std::atomic<bool> spent = false;

// operator new tries again when this returns.
void SpendReserve() {
  // Another thread may have spent it since this one's attempt.
  thread_local bool has_retried = false;
  const std::scoped_lock lock(mutex);
  if (spent.exchange(true)) {
    has_retried = !has_retried;
    if (!has_retried) throw std::bad_alloc();
    return;
  }
  munmap(reserve, reserve_bytes);
}

}  // namespace

void KeepHeapReserve() {
  spent = true;
  RenewHeapReserve();
  std::set_new_handler(SpendReserve);
}

bool RenewHeapReserve() {
  if (!spent) return true;
  const std::scoped_lock lock(mutex);
  // The heap may never give back what it has taken, so a smaller one has to do.
  for (size_t bytes = kMostBytes; spent && bytes >= kLeastBytes; bytes /= 2) {
    reserve = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    reserve_bytes = bytes;
    spent = reserve == MAP_FAILED;
  }
  return !spent;
}

}  // namespace opserve
