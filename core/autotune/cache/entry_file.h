#ifndef OPSERVE_CORE_AUTOTUNE_CACHE_ENTRY_FILE_H_
#define OPSERVE_CORE_AUTOTUNE_CACHE_ENTRY_FILE_H_

#include <cstdint>
#include <filesystem>

#include "core/autotune/cache/cache_file.h"
#include "core/autotune/cache/entry_table.h"

namespace opserve {

// Loads an EntryTable from autotune.sqlite, then writes the table's changes back in the background.
// Thread-safe.
class EntryFile {
 public:
  EntryFile(const std::filesystem::path& folder, bool read_only, EntryTable& table);

  void Wake() { file_.Wake(); }
  void Flush() { file_.Flush(); }

  uint64_t errors() const { return file_.errors(); }
  uint64_t damaged_rows() const { return damaged_rows_; }

 private:
  absl::Status Read(Database& database);
  absl::Status Write(Database& database, bool everything);

  EntryTable& table_;
  uint64_t damaged_rows_ = 0;
  CacheFile file_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_ENTRY_FILE_H_
