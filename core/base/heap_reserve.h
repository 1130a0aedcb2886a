#ifndef OPSERVE_CORE_BASE_HEAP_RESERVE_H_
#define OPSERVE_CORE_BASE_HEAP_RESERVE_H_

// Abseil's containers and statuses are left corrupt by a std::bad_alloc, so the small allocations
// of a request must not fail. When the system refuses one, as under `ulimit -v`, a reserve is given
// up for it. Tensors are then refused, by a status, until another reserve can be had.

namespace opserve {

// Call it once, before other threads start.
void KeepHeapReserve();

// False if the reserve is spent and the system has no memory for another. Cheap.
bool RenewHeapReserve();

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_HEAP_RESERVE_H_
