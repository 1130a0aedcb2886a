#ifndef OPSERVE_CORE_AUTOTUNE_CACHE_CACHE_EXPORT_H_
#define OPSERVE_CORE_AUTOTUNE_CACHE_CACHE_EXPORT_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/autotune/cache/tuning_cache.h"

// The cache as text, to carry between servers. docs/autotuning.md has the format.

namespace opserve {

// Calls `write` with pieces of about 256 KiB, and stops at its first error. The filter does not
// apply to rules and hot shapes. Returns the number of entries.
absl::StatusOr<uint64_t> ExportCache(TuningCache& cache, const EntryFilter& filter,
                                     absl::FunctionRef<absl::Status(std::string_view)> write,
                                     bool with_hot_shapes = true);

struct ImportCounts {
  MergeCounts entries;
  uint64_t rules = 0;  // Those that were news.
  uint64_t hot_shapes = 0;
};

// Says whether a document's value is a valid rule.
using RuleCheck = std::function<absl::Status(const std::string& value)>;

// Merges an export into a cache: all of it or, if any line is at fault, none. A caller that serves
// users asks the cache's CheckWritable first.
class CacheImport {
 public:
  explicit CacheImport(TuningCache& cache, RuleCheck check_rule = nullptr);

  // The pieces may be cut anywhere.
  absl::Status Feed(std::string_view piece);
  absl::StatusOr<ImportCounts> Finish();

 private:
  absl::Status EndLine();
  absl::Status Take(std::string_view line);

  TuningCache& cache_;
  RuleCheck check_rule_;
  std::string line_;
  uint64_t line_number_ = 1;
  uint64_t bytes_ = 0;
  bool begun_ = false;
  bool ended_ = false;
  std::vector<CacheEntry> entries_;
  std::vector<Document> rules_;
  std::vector<Document> hot_shapes_;
};

// For the start of a server. A read-only cache takes the entries into memory.
absl::Status ImportCacheFile(const std::filesystem::path& path, TuningCache& cache,
                             RuleCheck check_rule = nullptr);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_CACHE_EXPORT_H_
