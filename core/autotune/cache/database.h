#ifndef OPSERVE_CORE_AUTOTUNE_CACHE_DATABASE_H_
#define OPSERVE_CORE_AUTOTUNE_CACHE_DATABASE_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"

struct sqlite3;
struct sqlite3_stmt;

namespace opserve {

// A prepared SQL statement. Use it on the thread that is using its Database.
class Statement {
 public:
  explicit Statement(sqlite3_stmt* handle);

  // Runs the statement with these parameters, and resets it for reuse.
  template <typename... Values>
  absl::Status Run(const Values&... values) {
    int parameter = 0;
    (Bind(++parameter, values), ...);
    return ForEachRow([] {});
  }

  // Calls `visit` for each row of the result. It reads the columns with the accessors below.
  absl::Status ForEachRow(absl::FunctionRef<void()> visit);
  std::string Text(int column) const;
  int64_t Integer(int column) const;
  double Real(int column) const;

 private:
  void Bind(int parameter, const std::string& text);
  void Bind(int parameter, int64_t number);
  void Bind(int parameter, double number);

  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_;
};

// A connection to one of the cache's SQLite files, for one thread at a time. Several processes may
// open the same file. Errors are DATA_LOSS for a damaged file, FAILED_PRECONDITION for a newer
// format, and UNAVAILABLE for the rest, such as a full disk.
class Database {
 public:
  static constexpr int kFormatVersion = 1;

  // Creates the file and its folder if they are missing. `schema` creates missing tables.
  static absl::StatusOr<Database> Open(const std::filesystem::path& path, const char* schema);

  // Works in a folder that cannot be written to.
  static absl::StatusOr<Database> OpenReadOnly(const std::filesystem::path& path);

  absl::StatusOr<Statement> Prepare(std::string_view sql);
  absl::StatusOr<bool> HasTable(std::string_view name);

  // Runs `changes` in a transaction, and rolls it back on an error.
  absl::Status Transact(absl::FunctionRef<absl::Status()> changes);

  // Returns space to the file system if most of the file is unused.
  absl::Status Shrink();

 private:
  using Connection = std::unique_ptr<sqlite3, int (*)(sqlite3*)>;

  explicit Database(Connection connection) : connection_(std::move(connection)) {}

  static absl::StatusOr<Database> Connect(const std::string& name, int flags);
  absl::StatusOr<int64_t> QueryInteger(std::string_view query);
  absl::Status Execute(const char* sql);

  Connection connection_;
  int64_t version_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_DATABASE_H_
