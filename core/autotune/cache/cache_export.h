#ifndef OPSERVE_CORE_AUTOTUNE_CACHE_CACHE_EXPORT_H_
#define OPSERVE_CORE_AUTOTUNE_CACHE_CACHE_EXPORT_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/autotune/cache/tuning_cache.h"

// Export and import of the cache as text. docs/autotuning.md describes the format.

namespace opserve {

// Calls `write` with pieces of about 256 KiB, and stops at its first error. The filter does not
// apply to rules and hot shapes. Returns the number of entries.
absl::StatusOr<uint64_t> ExportCache(TuningCache& cache, const EntryFilter& filter,
                                     absl::FunctionRef<absl::Status(std::string_view)> write,
                                     bool with_hot_shapes = true);

struct ImportCounts {
  MergeCounts entries;
  uint64_t rules = 0;  // Rules and hot shapes count only if they changed the cache.
  uint64_t hot_shapes = 0;
};

// Checks that a stored value is a valid rule. The caller supplies it because rules/ parses rules.
using RuleCheck = std::function<absl::Status(const std::string& value)>;

// Merges an export into a cache. If any line is invalid, nothing is merged. It also fills a
// read-only cache, so call TuningCache::CheckWritable first when a user asks for the import. Use it
// from one thread.
class CacheImport {
 public:
  explicit CacheImport(TuningCache& cache, RuleCheck check_rule = nullptr);

  // Takes the next part of the text. Parts need not end at line breaks.
  absl::Status Feed(std::string_view piece);
  absl::StatusOr<ImportCounts> Finish();

 private:
  absl::Status EndLine();
  absl::Status AddRecord(std::string_view line);

  TuningCache& cache_;
  RuleCheck check_rule_;
  std::string line_;
  uint64_t line_number_ = 1;
  uint64_t bytes_ = 0;
  bool saw_header_ = false;
  bool saw_end_ = false;
  std::vector<CacheEntry> entries_;
  std::vector<Document> rules_;
  std::vector<Document> hot_shapes_;
};

// Imports a file at start-up. A read-only cache keeps the entries in memory only.
absl::Status ImportCacheFile(const std::filesystem::path& path, TuningCache& cache,
                             RuleCheck check_rule = nullptr);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_CACHE_EXPORT_H_
