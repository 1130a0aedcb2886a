#include "core/tuning/sqlite_store.h"

#include <sqlite3.h>

#include <bit>
#include <utility>

#include "absl/strings/str_replace.h"
#include "core/base/hash.h"

namespace opserve {
namespace {

constexpr int kBusyTimeoutMs = 2000;

constexpr const char* kCreate = R"(
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS measurements (
  device TEXT NOT NULL, problem TEXT NOT NULL, tactic TEXT NOT NULL, version TEXT NOT NULL,
  family TEXT NOT NULL, failure TEXT NOT NULL, seconds REAL NOT NULL, spread REAL NOT NULL,
  scratch_bytes INTEGER NOT NULL, checksum INTEGER NOT NULL,
  PRIMARY KEY (device, problem, tactic, version)) WITHOUT ROWID;
PRAGMA user_version = 1;
COMMIT;)";

constexpr std::string_view kColumns =
    "device, problem, tactic, version, family, failure, seconds, spread, scratch_bytes, checksum";

using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

// The text columns, in order.
template <typename Row>
auto TextsOf(Row& row) {
  return std::array{&row.device,
                    &row.problem,
                    &row.measurement.tactic,
                    &row.measurement.version,
                    &row.family,
                    &row.measurement.failure};
}

int64_t ChecksumOf(const CacheRow& row) {
  std::string bytes;
  for (const std::string* text : TextsOf(row)) absl::StrAppend(&bytes, text->size(), ":", *text);
  const Measurement& measurement = row.measurement;
  absl::StrAppend(&bytes, std::bit_cast<uint64_t>(measurement.seconds), ":",
                  std::bit_cast<uint64_t>(measurement.spread), ":", measurement.scratch_bytes);
  return std::bit_cast<int64_t>(Checksum(bytes));
}

absl::Status LastError(sqlite3* connection) {
  const int code = sqlite3_errcode(connection);
  // Our statements are fixed, so a plain error means that the schema is not what we wrote.
  const bool damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR;
  return {damaged ? absl::StatusCode::kDataLoss : absl::StatusCode::kUnavailable,
          sqlite3_errmsg(connection)};
}

absl::StatusOr<Statement> Prepare(sqlite3* connection, const std::string& sql) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(connection, sql.c_str(), -1, &statement, nullptr) != SQLITE_OK) {
    return LastError(connection);
  }
  return Statement(statement, sqlite3_finalize);
}

}  // namespace

absl::StatusOr<SqliteStore> SqliteStore::Connect(const std::string& name, int flags) {
  sqlite3* handle = nullptr;
  const int code = sqlite3_open_v2(name.c_str(), &handle, flags, nullptr);
  Connection connection(handle, sqlite3_close);
  if (code != SQLITE_OK) return LastError(handle);
  sqlite3_busy_timeout(handle, kBusyTimeoutMs);
  return SqliteStore(std::move(connection));
}

absl::StatusOr<SqliteStore> SqliteStore::Open(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  if (error) return absl::UnavailableError(error.message());
  ABSL_ASSIGN_OR_RETURN(SqliteStore store,
                        Connect(path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE));
  ABSL_ASSIGN_OR_RETURN(const int version, store.CheckVersion());
  // Switching to WAL skips the busy handler, and two servers may start at once.
  absl::Status status;
  for (int waited = 0; waited < kBusyTimeoutMs; waited += sqlite3_sleep(10)) {
    status = store.Execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
    if (sqlite3_errcode(store.connection_.get()) != SQLITE_BUSY) break;
  }
  if (status.ok() && version == 0) status = store.Execute(kCreate);
  ABSL_RETURN_IF_ERROR(status);
  return store;
}

absl::StatusOr<SqliteStore> SqliteStore::OpenReadOnly(const std::filesystem::path& path) {
  const std::string escaped =
      absl::StrReplaceAll(path.string(), {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}});
  // Any other way of reading a WAL database creates files beside it.
  ABSL_ASSIGN_OR_RETURN(SqliteStore store, Connect("file:" + escaped + "?immutable=1",
                                                   SQLITE_OPEN_READONLY | SQLITE_OPEN_URI));
  ABSL_RETURN_IF_ERROR(store.CheckVersion().status());
  return store;
}

absl::StatusOr<int> SqliteStore::CheckVersion() {
  ABSL_ASSIGN_OR_RETURN(const Statement query, Prepare(connection_.get(), "PRAGMA user_version"));
  if (sqlite3_step(query.get()) != SQLITE_ROW) return LastError(connection_.get());
  const int version = sqlite3_column_int(query.get(), 0);
  if (version <= kFormatVersion) return version;
  sqlite3_db_config(connection_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  return FailedPrecondition("it has format version ", version, ", and this release knows ",
                            kFormatVersion, "; upgrade opserve or choose another --cache-dir");
}

absl::Status SqliteStore::Execute(const char* sql) {
  if (sqlite3_exec(connection_.get(), sql, nullptr, nullptr, nullptr) == SQLITE_OK) {
    return absl::OkStatus();
  }
  return LastError(connection_.get());
}

absl::Status SqliteStore::Read(StoredRows& rows) {
  ABSL_ASSIGN_OR_RETURN(
      const Statement statement,
      Prepare(connection_.get(), absl::StrCat("SELECT ", kColumns, " FROM measurements")));
  sqlite3_stmt* const query = statement.get();
  int code = SQLITE_ROW;
  while ((code = sqlite3_step(query)) == SQLITE_ROW) {
    CacheRow row;
    int column = 0;
    for (std::string* text : TextsOf(row)) {
      const auto* bytes = static_cast<const char*>(sqlite3_column_blob(query, column));
      if (bytes != nullptr) text->assign(bytes, sqlite3_column_bytes(query, column));
      ++column;
    }
    row.measurement.seconds = sqlite3_column_double(query, column++);
    row.measurement.spread = sqlite3_column_double(query, column++);
    row.measurement.scratch_bytes = sqlite3_column_int64(query, column++);
    const bool intact = sqlite3_column_int64(query, column) == ChecksumOf(row);
    (intact ? rows.intact : rows.damaged).push_back(std::move(row));
  }
  return code == SQLITE_DONE ? absl::OkStatus() : LastError(connection_.get());
}

absl::Status SqliteStore::Write(std::span<const CacheRow> rows) {
  ABSL_RETURN_IF_ERROR(Execute("BEGIN IMMEDIATE"));
  absl::Status status = Insert(rows);
  if (status.ok()) status = Execute("COMMIT");
  if (!status.ok()) Execute("ROLLBACK").IgnoreError();
  return status;
}

absl::Status SqliteStore::Insert(std::span<const CacheRow> rows) {
  ABSL_ASSIGN_OR_RETURN(
      const Statement statement,
      Prepare(connection_.get(), absl::StrCat("INSERT OR REPLACE INTO measurements (", kColumns,
                                              ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")));
  sqlite3_stmt* const insert = statement.get();
  for (const CacheRow& row : rows) {
    int parameter = 1;
    for (const std::string* text : TextsOf(row)) {
      sqlite3_bind_text64(insert, parameter++, text->data(), text->size(), SQLITE_STATIC,
                          SQLITE_UTF8);
    }
    sqlite3_bind_double(insert, parameter++, row.measurement.seconds);
    sqlite3_bind_double(insert, parameter++, row.measurement.spread);
    sqlite3_bind_int64(insert, parameter++, row.measurement.scratch_bytes);
    sqlite3_bind_int64(insert, parameter, ChecksumOf(row));
    if (sqlite3_step(insert) != SQLITE_DONE) return LastError(connection_.get());
    sqlite3_reset(insert);
  }
  return absl::OkStatus();
}

}  // namespace opserve
