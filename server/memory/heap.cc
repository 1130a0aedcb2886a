#include "server/memory/heap.h"

#ifdef OPSERVE_TCMALLOC
#include <gperftools/malloc_extension.h>
#endif

namespace opserve {

#ifdef OPSERVE_TCMALLOC

void KeepFreePages() { MallocExtension::instance()->SetMemoryReleaseRate(0); }

void LimitThreadCaches(size_t bytes) {
  MallocExtension::instance()->SetNumericProperty("tcmalloc.max_total_thread_cache_bytes", bytes);
}

std::optional<FreePages> CountFreePages() {
  MallocExtension& heap = *MallocExtension::instance();
  FreePages pages;
  heap.GetNumericProperty("tcmalloc.pageheap_free_bytes", &pages.resident_bytes);
  heap.GetNumericProperty("tcmalloc.pageheap_unmapped_bytes", &pages.released_bytes);
  return pages;
}

void ReleaseFreePages(size_t bytes) { MallocExtension::instance()->ReleaseToSystem(bytes); }

#else

void KeepFreePages() {}
void LimitThreadCaches(size_t /*bytes*/) {}
std::optional<FreePages> CountFreePages() { return std::nullopt; }
void ReleaseFreePages(size_t /*bytes*/) {}

#endif

}  // namespace opserve
