#ifndef OPSERVE_CORE_AUTOTUNE_CACHE_CACHE_RECORD_H_
#define OPSERVE_CORE_AUTOTUNE_CACHE_CACHE_RECORD_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "core/autotune/cache/cache_entry.h"
#include "core/autotune/cache/replicated_store.h"
#include "core/base/status.h"

namespace opserve {

// One line of an export, or one value in the shared store: a JSON object with a checksum.
struct CacheRecord {
  static constexpr int kFormatVersion = 1;

  enum class Kind : uint8_t { kHeader, kEntry, kRule, kHotShape, kEnd };

  Kind kind = Kind::kHeader;
  CacheEntry entry;      // For kEntry.
  Document document;     // For kRule and kHotShape.
  uint64_t records = 0;  // For kEnd: the number of records between it and the header.
};

// Fails for a record that DecodeRecord would reject.
absl::StatusOr<std::string> Encode(const CacheRecord& record);

// Checks every field. A header of a newer format is FAILED_PRECONDITION.
absl::StatusOr<CacheRecord> DecodeRecord(std::string_view line);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_CACHE_RECORD_H_
