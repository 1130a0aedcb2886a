#ifndef OPSERVE_CORE_BASE_HEAP_RESERVE_H_
#define OPSERVE_CORE_BASE_HEAP_RESERVE_H_

// A std::bad_alloc leaves Abseil's containers and statuses corrupt, so the small allocations of a
// request must not fail. The process therefore holds spare address space, and releases it when the
// system refuses an allocation, as under `ulimit -v`. Until a new reserve can be mapped, allocating
// a tensor returns an error.

namespace opserve {

// Maps the reserve and installs the new-handler. Call it once, before other threads start.
void KeepHeapReserve();

// Maps a new reserve if the last was released, and returns false if that fails. Thread-safe, and
// one atomic load in the usual case.
bool RenewHeapReserve();

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_HEAP_RESERVE_H_
