#ifndef OPSERVE_SERVER_MEMORY_HEAP_H_
#define OPSERVE_SERVER_MEMORY_HEAP_H_

#include <cstddef>
#include <optional>

// The server's malloc is TCMalloc. All threads share its free pages, so memory that one request has
// freed serves the next without page faults, on any thread. These functions are thread-safe.

namespace opserve {

struct FreePages {
  size_t resident_bytes = 0;
  size_t released_bytes = 0;  // They take address space, but no RAM.
};

// From now on, only ReleaseFreePages gives memory back to the system.
void KeepFreePages();

// Bounds the total of the freed blocks that threads keep for themselves.
void LimitThreadCaches(size_t bytes);

// Returns nothing under a sanitizer, which has its own malloc.
std::optional<FreePages> CountFreePages();

void ReleaseFreePages(size_t bytes);

}  // namespace opserve

#endif  // OPSERVE_SERVER_MEMORY_HEAP_H_
