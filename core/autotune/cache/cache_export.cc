#include "core/autotune/cache/cache_export.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <fstream>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "core/autotune/cache/cache_record.h"
#include "core/autotune/cache/entry_table.h"
#include "core/base/numbers.h"
#include "core/base/text.h"

namespace opserve {
namespace {

using Kind = CacheRecord::Kind;

constexpr size_t kPieceBytes = 256 << 10;
constexpr size_t kMaxLineBytes = 4 << 20;

// Encodes records as lines, and passes them on in large pieces.
class ExportWriter {
 public:
  explicit ExportWriter(absl::FunctionRef<absl::Status(std::string_view)> write) : write_(write) {}

  absl::Status Add(const CacheRecord& record) {
    const absl::StatusOr<std::string> line = Encode(record);
    if (!line.ok()) {
      spdlog::warn("a record is left out of the export: {}", line.status().message());
      return absl::OkStatus();
    }
    absl::StrAppend(&piece_, *line, "\n");
    if (record.kind != Kind::kHeader && record.kind != Kind::kEnd) ++records_;
    if (piece_.size() < kPieceBytes && record.kind != Kind::kEnd) return absl::OkStatus();
    return write_(std::exchange(piece_, {}));
  }

  uint64_t records() const { return records_; }

 private:
  absl::FunctionRef<absl::Status(std::string_view)> write_;
  std::string piece_;
  uint64_t records_ = 0;
};

std::vector<EntryId> SortedByKey(const TuningCache& cache, const EntryFilter& filter) {
  std::vector<std::tuple<std::string, std::string, std::string>> keys;
  for (const EntryId id : cache.Select(filter)) {
    if (const std::optional<CacheEntry> entry = cache.Get(id)) {
      keys.emplace_back(entry->device, entry->family, entry->problem);
    }
  }
  std::ranges::sort(keys);
  std::vector<EntryId> ids;
  ids.reserve(keys.size());
  for (const auto& [device, family, problem] : keys) ids.push_back(EntryIdOf(device, problem));
  return ids;
}

}  // namespace

absl::StatusOr<uint64_t> ExportCache(TuningCache& cache, const EntryFilter& filter,
                                     absl::FunctionRef<absl::Status(std::string_view)> write,
                                     bool with_hot_shapes) {
  ExportWriter writer(write);
  ABSL_RETURN_IF_ERROR(writer.Add({Kind::kHeader}));
  // Entries are sorted and carry no usage counts, so equal measurements give equal exports.
  for (const EntryId id : SortedByKey(cache, filter)) {
    std::optional<CacheEntry> entry = cache.Get(id);
    if (!entry) continue;
    ABSL_RETURN_IF_ERROR(writer.Add({Kind::kEntry,
                                     {std::move(entry->device), std::move(entry->problem),
                                      std::move(entry->family), std::move(entry->measurements)}}));
  }
  const uint64_t exported = writer.records();
  for (const Document& rule : cache.rules().List()) {
    ABSL_RETURN_IF_ERROR(writer.Add({.kind = Kind::kRule, .document = rule}));
  }
  for (const Document& shape :
       with_hot_shapes ? cache.hot_shapes().List() : std::vector<Document>()) {
    ABSL_RETURN_IF_ERROR(writer.Add({.kind = Kind::kHotShape, .document = shape}));
  }
  ABSL_RETURN_IF_ERROR(writer.Add({.kind = Kind::kEnd, .records = writer.records()}));
  return exported;
}

CacheImport::CacheImport(TuningCache& cache, RuleCheck check_rule)
    : cache_(cache), check_rule_(std::move(check_rule)) {}

absl::Status CacheImport::Feed(std::string_view piece) {
  while (!piece.empty()) {
    const size_t end = piece.find_first_of("\r\n");
    line_ += piece.substr(0, end);
    if (line_.size() > kMaxLineBytes) {
      return InvalidArgument("line ", line_number_, " is longer than ", FormatBytes(kMaxLineBytes),
                             ", so this is no export of an autotune cache");
    }
    if (end == std::string_view::npos) break;
    ABSL_RETURN_IF_ERROR(EndLine());
    if (piece[end] == '\n') ++line_number_;
    piece.remove_prefix(end + 1);
  }
  return absl::OkStatus();
}

absl::Status CacheImport::EndLine() {
  const std::string text = DecodeText(std::exchange(line_, {})).text;
  const std::string_view line = absl::StripAsciiWhitespace(text);
  if (line.empty()) return absl::OkStatus();
  return WithContext(AddRecord(line), absl::StrCat("line ", line_number_));
}

absl::Status CacheImport::AddRecord(std::string_view line) {
  absl::StatusOr<CacheRecord> record = DecodeRecord(line);
  if (!std::exchange(saw_header_, true)) {
    if (absl::IsFailedPrecondition(record.status())) return record.status();
    if (record.ok() && record->kind == Kind::kHeader) return absl::OkStatus();
    return InvalidArgument("this is no export of an autotune cache, such as `opserve cache export`",
                           " writes: it lacks the header");
  }
  ABSL_RETURN_IF_ERROR(record.status());
  if (saw_end_ || record->kind == Kind::kHeader) {
    return InvalidArgument("a file holds one export; import each on its own");
  }
  if (record->kind == Kind::kEnd) {
    saw_end_ = true;
    const size_t records = entries_.size() + rules_.size() + hot_shapes_.size();
    if (record->records == records) return absl::OkStatus();
    return InvalidArgument("the export had ", record->records, " records, and now has ", records);
  }
  if (record->kind == Kind::kEntry) {
    if (record->entry.measurements.empty()) return InvalidArgument("measurements is empty");
    bytes_ += record->entry.bytes();
    if (const uint64_t limit = cache_.entries().max_bytes(); bytes_ > limit) {
      return ResourceExhausted("the export holds more than the ", FormatBytes(limit),
                               limit < cache_.options().max_bytes
                                   ? " that --max-memory leaves for the cache"
                                   : " of --max-cache-size");
    }
    entries_.push_back(std::move(record->entry));
    return absl::OkStatus();
  }
  const bool is_rule = record->kind == Kind::kRule;
  if (record->document.value.empty()) return InvalidArgument("value is empty");
  if (is_rule && check_rule_) {
    ABSL_RETURN_IF_ERROR(check_rule_(record->document.value));
  }
  std::vector<Document>& documents = is_rule ? rules_ : hot_shapes_;
  const ReplicatedStore::Options& options =
      (is_rule ? cache_.rules() : cache_.hot_shapes()).options();
  if (documents.size() >= 2 * options.capacity) {
    return ResourceExhausted("the export has more than ", documents.size(), " ", options.name);
  }
  documents.push_back(std::move(record->document));
  return absl::OkStatus();
}

absl::StatusOr<ImportCounts> CacheImport::Finish() {
  ABSL_RETURN_IF_ERROR(EndLine());
  if (!saw_header_) return InvalidArgument("the export is empty");
  if (!saw_end_) return InvalidArgument("the export is cut short: it lacks its last line");
  // Rules are merged first, so that no plan uses an imported entry without the imported bans.
  ImportCounts counts{.rules = cache_.rules().Merge(rules_)};
  counts.hot_shapes = cache_.hot_shapes().Merge(hot_shapes_);
  counts.entries = cache_.Import(std::move(entries_));
  return counts;
}

absl::Status ImportCacheFile(const std::filesystem::path& path, TuningCache& cache,
                             RuleCheck check_rule) {
  const std::string context = absl::StrCat("cannot import ", Quote(path.string()));
  std::ifstream file(path, std::ios::binary);
  CacheImport import(cache, std::move(check_rule));
  std::string piece(kPieceBytes, '\0');
  while (file.read(piece.data(), static_cast<std::streamsize>(piece.size())).gcount() > 0) {
    ABSL_RETURN_IF_ERROR(
        WithContext(import.Feed(std::string_view(piece).substr(0, file.gcount())), context));
  }
  if (!file.eof()) return NotFound(context, ": it is not a file that can be read");
  const absl::StatusOr<ImportCounts> counts = import.Finish();
  ABSL_RETURN_IF_ERROR(WithContext(counts.status(), context));
  spdlog::info("imported {}: {} entries are new, {} updated and {} unchanged", path.string(),
               counts->entries.added, counts->entries.updated, counts->entries.unchanged);
  if (const uint64_t others = counts->entries.for_other_devices; others > 0) {
    spdlog::warn(
        "{} of them are for another device or number of threads, and so are only first guesses",
        others);
  }
  return absl::OkStatus();
}

}  // namespace opserve
