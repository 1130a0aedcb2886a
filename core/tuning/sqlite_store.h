#ifndef OPSERVE_CORE_TUNING_SQLITE_STORE_H_
#define OPSERVE_CORE_TUNING_SQLITE_STORE_H_

#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "core/base/status.h"
#include "core/tuning/measurement.h"

struct sqlite3;

namespace opserve {

struct StoredRows {
  std::vector<CacheRow> intact;
  std::vector<CacheRow> damaged;  // Their checksums disagree, so any field may be wrong.
};

// The autotune cache's file. Several processes may use it at once, each from one thread at a time.
// Errors are DATA_LOSS for a damaged file, FAILED_PRECONDITION for one of a newer format, and
// UNAVAILABLE for the rest, such as a full disk.
class SqliteStore {
 public:
  static constexpr int kFormatVersion = 1;

  // Creates the file and its folder if they are missing.
  static absl::StatusOr<SqliteStore> Open(const std::filesystem::path& path);

  // For a folder that cannot be written to.
  static absl::StatusOr<SqliteStore> OpenReadOnly(const std::filesystem::path& path);

  // On failure `rows` has what could be read.
  absl::Status Read(StoredRows& rows);

  // All or nothing. A row replaces one of the same device, problem, tactic and version.
  absl::Status Write(std::span<const CacheRow> rows);

 private:
  using Connection = std::unique_ptr<sqlite3, int (*)(sqlite3*)>;

  explicit SqliteStore(Connection connection) : connection_(std::move(connection)) {}

  static absl::StatusOr<SqliteStore> Connect(const std::string& name, int flags);
  absl::StatusOr<int> CheckVersion();
  absl::Status Execute(const char* sql);
  absl::Status Insert(std::span<const CacheRow> rows);

  Connection connection_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_TUNING_SQLITE_STORE_H_
