#include "core/autotune/cache/database.h"

#include <sqlite3.h>

#include "absl/strings/str_replace.h"

namespace opserve {
namespace {

constexpr int kBusyTimeoutMs = 2000;
constexpr int64_t kFreePagesWorthShrinking = 256;

absl::Status LastError(sqlite3* connection) {
  const int code = sqlite3_errcode(connection);
  // Our statements are fixed, so a plain error means that the schema is not what we wrote.
  const bool damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR;
  return {damaged ? absl::StatusCode::kDataLoss : absl::StatusCode::kUnavailable,
          sqlite3_errmsg(connection)};
}

}  // namespace

Statement::Statement(sqlite3_stmt* handle) : handle_(handle, sqlite3_finalize) {}

absl::Status Statement::ForEachRow(absl::FunctionRef<void()> visit) {
  int code = SQLITE_ROW;
  while ((code = sqlite3_step(handle_.get())) == SQLITE_ROW) visit();
  if (code != SQLITE_DONE) return LastError(sqlite3_db_handle(handle_.get()));
  sqlite3_reset(handle_.get());
  return absl::OkStatus();
}

std::string Statement::Text(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(handle_.get(), column));
  return bytes == nullptr ? "" : std::string(bytes, sqlite3_column_bytes(handle_.get(), column));
}

int64_t Statement::Integer(int column) const { return sqlite3_column_int64(handle_.get(), column); }

double Statement::Real(int column) const { return sqlite3_column_double(handle_.get(), column); }

void Statement::Bind(int parameter, const std::string& text) {
  sqlite3_bind_text64(handle_.get(), parameter, text.data(), text.size(), SQLITE_STATIC,
                      SQLITE_UTF8);
}

void Statement::Bind(int parameter, int64_t number) {
  sqlite3_bind_int64(handle_.get(), parameter, number);
}

void Statement::Bind(int parameter, double number) {
  sqlite3_bind_double(handle_.get(), parameter, number);
}

absl::StatusOr<Database> Database::Connect(const std::string& name, int flags) {
  sqlite3* handle = nullptr;
  const int code = sqlite3_open_v2(name.c_str(), &handle, flags, nullptr);
  Database database(Connection(handle, sqlite3_close));
  if (code != SQLITE_OK) return LastError(handle);
  sqlite3_busy_timeout(handle, kBusyTimeoutMs);
  ABSL_ASSIGN_OR_RETURN(database.version_, database.QueryInteger("PRAGMA user_version"));
  if (database.version_ <= kFormatVersion) return database;
  sqlite3_db_config(handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  return FailedPrecondition("it has format version ", database.version_,
                            ", and this release knows ", kFormatVersion,
                            "; upgrade opserve or choose another --cache-dir");
}

absl::StatusOr<Database> Database::Open(const std::filesystem::path& path, const char* schema) {
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  if (error) return absl::UnavailableError(error.message());
  ABSL_ASSIGN_OR_RETURN(Database database,
                        Connect(path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE));
  // Switching to WAL skips the busy handler, and two servers may start at once.
  absl::Status status;
  for (int waited = 0; waited < kBusyTimeoutMs; waited += sqlite3_sleep(10)) {
    status = database.Execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
    if (sqlite3_errcode(database.connection_.get()) != SQLITE_BUSY) break;
  }
  ABSL_RETURN_IF_ERROR(status);
  // Every row is in memory already, so SQLite need not keep more than 256 KiB of pages.
  ABSL_RETURN_IF_ERROR(database.Execute("PRAGMA cache_size = -256"));
  const std::string set_version =
      database.version_ == 0 ? absl::StrCat("PRAGMA user_version = ", kFormatVersion) : "";
  ABSL_RETURN_IF_ERROR(
      database.Transact([&] { return database.Execute((schema + set_version).c_str()); }));
  return database;
}

absl::StatusOr<Database> Database::OpenReadOnly(const std::filesystem::path& path) {
  // If a running or killed server has left a write-ahead log, it holds the latest rows.
  std::error_code error;
  if (std::filesystem::exists(path.string() + "-wal", error)) {
    absl::StatusOr<Database> with_log = Connect(path, SQLITE_OPEN_READONLY);
    if (!absl::IsUnavailable(with_log.status())) return with_log;
  }
  const std::string escaped =
      absl::StrReplaceAll(path.string(), {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}});
  // Any other way of reading a WAL database creates files beside it.
  return Connect("file:" + escaped + "?immutable=1", SQLITE_OPEN_READONLY | SQLITE_OPEN_URI);
}

absl::StatusOr<Statement> Database::Prepare(std::string_view sql) {
  sqlite3_stmt* handle = nullptr;
  if (sqlite3_prepare_v2(connection_.get(), sql.data(), static_cast<int>(sql.size()), &handle,
                         nullptr) != SQLITE_OK) {
    return LastError(connection_.get());
  }
  return Statement(handle);
}

absl::StatusOr<int64_t> Database::QueryInteger(std::string_view query) {
  ABSL_ASSIGN_OR_RETURN(Statement statement, Prepare(query));
  int64_t number = 0;
  ABSL_RETURN_IF_ERROR(statement.ForEachRow([&] { number = statement.Integer(0); }));
  return number;
}

absl::StatusOr<bool> Database::HasTable(std::string_view name) {
  ABSL_ASSIGN_OR_RETURN(
      const int64_t count,
      QueryInteger(absl::StrCat("SELECT count(*) FROM sqlite_schema WHERE name = '", name, "'")));
  return count > 0;
}

absl::Status Database::Execute(const char* sql) {
  if (sqlite3_exec(connection_.get(), sql, nullptr, nullptr, nullptr) == SQLITE_OK) {
    return absl::OkStatus();
  }
  return LastError(connection_.get());
}

absl::Status Database::Transact(absl::FunctionRef<absl::Status()> changes) {
  ABSL_RETURN_IF_ERROR(Execute("BEGIN IMMEDIATE"));
  absl::Status status = changes();
  if (status.ok()) status = Execute("COMMIT");
  if (!status.ok()) Execute("ROLLBACK").IgnoreError();
  return status;
}

absl::Status Database::Shrink() {
  ABSL_ASSIGN_OR_RETURN(const int64_t free_pages, QueryInteger("PRAGMA freelist_count"));
  ABSL_ASSIGN_OR_RETURN(const int64_t pages, QueryInteger("PRAGMA page_count"));
  if (free_pages < kFreePagesWorthShrinking || 2 * free_pages < pages) return absl::OkStatus();
  return Execute("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)");
}

}  // namespace opserve
