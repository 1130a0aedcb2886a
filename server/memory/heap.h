#ifndef OPSERVE_SERVER_MEMORY_HEAP_H_
#define OPSERVE_SERVER_MEMORY_HEAP_H_

#include <cstddef>
#include <optional>

// The server's malloc is TCMalloc. All threads share its free pages, so a tensor that one thread
// has freed serves the next request without page faults, whichever thread takes that. Thread-safe.

namespace opserve {

struct FreePages {
  size_t resident_bytes = 0;
  size_t released_bytes = 0;  // They take address space, but no RAM.
};

// From now on, only ReleaseFreePages gives memory back to the system.
void KeepFreePages();

// Nothing under a sanitizer, which has a malloc of its own.
std::optional<FreePages> CountFreePages();

void ReleaseFreePages(size_t bytes);

}  // namespace opserve

#endif  // OPSERVE_SERVER_MEMORY_HEAP_H_
