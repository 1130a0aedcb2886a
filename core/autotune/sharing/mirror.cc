#include "core/autotune/sharing/mirror.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/numbers.h"
#include "core/autotune/cache/cache_record.h"
#include "core/autotune/cache/entry_table.h"
#include "core/base/hash.h"

namespace opserve {
namespace {

using Kind = CacheRecord::Kind;

constexpr size_t kValuesPerWrite = 128;
constexpr uint64_t kDocumentTableBytes = 16 << 20;

// Decodes a record and checks that it was stored under its own key, so that it cannot replace
// another.
absl::StatusOr<CacheRecord> DecodeAt(const std::string& table, const SharedValue& value,
                                     Kind kind) {
  ABSL_ASSIGN_OR_RETURN(CacheRecord record, DecodeRecord(value.text));
  const bool is_entry = kind == Kind::kEntry;
  const uint64_t id = is_entry ? record.entry.id() : Checksum(record.document.key);
  if (record.kind != kind || EntryMirror::HashFieldOf(id) != value.field ||
      (is_entry && EntryMirror::TableOf(record.entry.device) != table)) {
    return InvalidArgument("the record belongs elsewhere");
  }
  return record;
}

void Reject(const std::string& table, const SharedValue& value, const absl::Status& fault,
            TrafficCounts& traffic) {
  constexpr uint64_t kMaxWarnings = 20;
  spdlog::log(++traffic.rejected <= kMaxWarnings ? spdlog::level::warn : spdlog::level::debug,
              "ignoring {} of {} in the shared cache: {}", Quote(value.field), table,
              fault.message());
}

// Encodes a record into `values`, unless it is one that every replica would reject.
void Append(uint64_t id, const CacheRecord& record, std::vector<SharedValue>& values) {
  absl::StatusOr<std::string> text = Encode(record);
  if (text.ok()) {
    values.push_back({EntryMirror::HashFieldOf(id), *std::move(text)});
  } else {
    spdlog::warn("a record is not shared: {}", text.status().message());
  }
}

absl::Status Send(std::vector<SharedValue> values, SharedStore& store, SharedTable& table,
                  TrafficCounts& traffic) {
  const size_t count = values.size();
  ABSL_RETURN_IF_ERROR(store.Write(table, std::move(values)));
  traffic.sent += count;
  return absl::OkStatus();
}

// Mirrors the rules or the hot shapes in one table.
class DocumentMirror : public Mirror {
 public:
  DocumentMirror(ReplicatedStore& documents, Kind kind, TrafficCounts& traffic)
      : documents_(documents),
        kind_(kind),
        traffic_(traffic),
        table_{documents.options().name, kDocumentTableBytes},
        subscription_(documents.Watch([this] { may_differ_ = true; })) {}

  void Reset() override {
    table_ = {table_.name, table_.max_bytes};
    stored_.clear();
    may_differ_ = true;
  }

  absl::Status Pull(SharedStore& store) override {
    for (bool more = true; more;) {
      ABSL_ASSIGN_OR_RETURN(const SharedStore::Changes changes, store.Read(table_));
      if (changes.restarted) stored_.clear();
      if (changes.restarted || !changes.values.empty()) may_differ_ = true;
      Receive(changes.values);
      more = changes.more;
    }
    return absl::OkStatus();
  }

  absl::Status Push(SharedStore& store) override {
    if (!may_differ_.exchange(false)) return absl::OkStatus();
    std::map<std::string, uint64_t> before = std::exchange(stored_, {});
    if (documents_.options().read_only) return absl::OkStatus();
    std::vector<SharedValue> values;
    for (const Document& document : documents_.All()) {
      const uint64_t id = Checksum(document.key);
      const std::string field = EntryMirror::HashFieldOf(id);
      stored_[field] = DigestOf(document);
      if (before[field] != stored_[field])
        Append(id, {.kind = kind_, .document = document}, values);
      if (values.size() == kValuesPerWrite) {
        ABSL_RETURN_IF_ERROR(Send(std::exchange(values, {}), store, table_, traffic_));
      }
    }
    return Send(std::move(values), store, table_, traffic_);
  }

 private:
  static uint64_t DigestOf(const Document& document) {
    return Checksum(absl::StrCat(document.stamp, ":", document.value));
  }

  void Receive(const std::vector<SharedValue>& values) {
    std::vector<Document> received;
    for (const SharedValue& value : values) {
      absl::StatusOr<CacheRecord> record = DecodeAt(table_.name, value, kind_);
      if (record.ok()) {
        stored_[value.field] = DigestOf(record->document);
        received.push_back(std::move(record->document));
      } else {
        Reject(table_.name, value, record.status(), traffic_);
        stored_.erase(value.field);
      }
    }
    traffic_.received += documents_.Merge(received);
  }

  ReplicatedStore& documents_;
  const Kind kind_;
  TrafficCounts& traffic_;
  SharedTable table_;
  std::map<std::string, uint64_t> stored_;  // The digests of what the store holds, by field.
  std::atomic<bool> may_differ_ = true;
  Subscription subscription_;
};

}  // namespace

EntryMirror::EntryMirror(TuningCache& cache, TrafficCounts& traffic)
    : cache_(cache), traffic_(traffic) {
  for (const std::string& device : cache.entries().devices()) {
    cache.entries().MarkUnshared(device);
    if (std::ranges::count(tables_, TableOf(device), &SharedTable::name) > 0) continue;
    tables_.push_back({TableOf(device), cache.options().max_bytes});
  }
}

std::string EntryMirror::TableOf(const std::string& device) {
  return "entries:" + HashFieldOf(Checksum(device));
}

std::string EntryMirror::HashFieldOf(uint64_t id) {
  return absl::StrCat(absl::Hex(id, absl::kZeroPad16));
}

void EntryMirror::Reset() {
  for (SharedTable& table : tables_) table = {table.name, table.max_bytes};
  for (const std::string& device : cache_.entries().devices()) {
    cache_.entries().MarkUnshared(device);
  }
}

absl::Status EntryMirror::Pull(SharedStore& store) {
  for (SharedTable& table : tables_) {
    for (bool more = true; more && !frozen_;) {
      ABSL_ASSIGN_OR_RETURN(const SharedStore::Changes changes, store.Read(table));
      for (const std::string& device : cache_.entries().devices()) {
        if (changes.restarted && TableOf(device) == table.name)
          cache_.entries().MarkUnshared(device);
      }
      Receive(table.name, changes.values);
      more = changes.more;
    }
  }
  return absl::OkStatus();
}

void EntryMirror::Receive(const std::string& table, const std::vector<SharedValue>& values) {
  MergeCounts counts;
  for (const SharedValue& value : values) {
    absl::StatusOr<CacheRecord> record = DecodeAt(table, value, Kind::kEntry);
    if (frozen_) break;
    if (record.ok()) {
      cache_.entries().Merge(std::move(record->entry), EntryTable::Source::kReplica, counts);
      continue;
    }
    if (EntryId id = 0; absl::SimpleHexAtoi(value.field, &id)) {
      cache_.entries().RecordDamagedInStore(id);
    }
    Reject(table, value, record.status(), traffic_);
  }
  if (counts.added + counts.updated == 0) return;
  cache_.entries().listeners().Notify();
  traffic_.received += counts.added + counts.updated;
}

absl::Status EntryMirror::Push(SharedStore& store) {
  while (!cache_.options().read_only) {
    const std::vector<EntryId> ids = cache_.entries().dirty().TakeUnshared(kValuesPerWrite);
    if (ids.empty()) break;
    std::map<std::string, std::vector<SharedValue>> by_table;
    for (const EntryId id : ids) {
      const std::optional<CacheEntry> entry = cache_.entries().Get(id);
      if (!entry || (entry->measurements.empty() && entry->edition == 0)) continue;
      Append(id, {Kind::kEntry, *entry}, by_table[TableOf(entry->device)]);
    }
    for (SharedTable& table : tables_) {
      ABSL_RETURN_IF_ERROR(Send(std::move(by_table[table.name]), store, table, traffic_));
    }
  }
  return absl::OkStatus();
}

std::unique_ptr<Mirror> MirrorRules(TuningCache& cache, TrafficCounts& traffic) {
  return std::make_unique<DocumentMirror>(cache.rules(), Kind::kRule, traffic);
}

std::unique_ptr<Mirror> MirrorHotShapes(TuningCache& cache, TrafficCounts& traffic) {
  return std::make_unique<DocumentMirror>(cache.hot_shapes(), Kind::kHotShape, traffic);
}

}  // namespace opserve
