#include "core/autotune/cache/cache_record.h"

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <type_traits>

#include "core/base/hash.h"

namespace opserve {
namespace {

using Json = nlohmann::ordered_json;
using Kind = CacheRecord::Kind;

constexpr std::array<std::string_view, 5> kKindNames = {"opserve-cache", "entry", "rule",
                                                        "hot_shape", "end"};
constexpr size_t kChecksumDigits = 16;
constexpr int kMaxDepth = 3;

std::string_view NameOf(Kind kind) { return kKindNames[static_cast<size_t>(kind)]; }

// These visit the fields in the order in which they are written and hashed.
void VisitMeasurement(auto& measurement, auto visit) {
  visit("tactic", measurement.tactic);
  visit("version", measurement.version);
  visit("seconds", measurement.seconds);
  visit("spread", measurement.spread);
  visit("scratch_bytes", measurement.scratch_bytes);
  visit("failure", measurement.failure);
}

void VisitRecord(auto& record, auto visit) {
  if (record.kind == Kind::kEntry) {
    visit("device", record.entry.device);
    visit("family", record.entry.family);
    visit("problem", record.entry.problem);
    visit("edition", record.entry.edition);
    visit("uses", record.entry.uses);
    visit("last_used", record.entry.last_used);
  } else if (record.kind == Kind::kEnd) {
    visit("records", record.records);
  } else {
    visit("key", record.document.key);
    visit("value", record.document.value);
    visit("stamp", record.document.stamp);
  }
}

// The checksum covers the values and not the JSON text, so a tool may reformat a line.
std::string ChecksumOf(const CacheRecord& record) {
  Sha256 hash;
  const auto add = [&hash]<typename T>(const char* /*name*/, const T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      hash.Add({reinterpret_cast<const char*>(&value), sizeof(value)});
    } else {
      hash.Add(value);
    }
  };
  hash.Add(NameOf(record.kind));
  VisitRecord(record, add);
  for (const Measurement& measurement : record.entry.measurements) {
    VisitMeasurement(measurement, add);
  }
  return hash.FinishAsHex().substr(0, kChecksumDigits);
}

absl::Status ValidateRecord(const CacheRecord& record) {
  if (record.kind == Kind::kEntry) return Validate(record.entry);
  return record.kind == Kind::kEnd ? absl::OkStatus() : ReplicatedStore::Validate(record.document);
}

// Returns a visitor that writes each field, except for zeros and empty strings.
auto WriterTo(Json& object) {
  return [&object]<typename T>(const char* name, const T& value) {
    if (value != T()) object[name] = value;
  };
}

template <typename T>
absl::Status ReadField(const Json& object, const char* name, T& value) {
  const auto field = object.find(name);
  if (field == object.end()) return absl::OkStatus();
  std::string_view expected;
  if constexpr (std::is_integral_v<T>) {
    if (!field->is_number_unsigned() ||
        field->get<uint64_t>() > uint64_t{std::numeric_limits<int64_t>::max()}) {
      expected = "a whole number that is not negative";
    }
  } else if constexpr (std::is_floating_point_v<T>) {
    if (!field->is_number()) expected = "a number";
  } else {
    if (!field->is_string()) expected = "text";
  }
  if (!expected.empty()) {
    return InvalidArgument(name, " is ", Quote(field->dump()), ", and must be ", expected);
  }
  value = field->get<T>();
  return absl::OkStatus();
}

auto ReaderFrom(const Json& object, absl::Status& status) {
  return [&](const char* name, auto& value) { status.Update(ReadField(object, name, value)); };
}

absl::Status CheckVersion(const Json& header) {
  int64_t version = 0;
  ABSL_RETURN_IF_ERROR(ReadField(header, "version", version));
  if (version == 0) return InvalidArgument("the header lacks its version");
  if (version <= CacheRecord::kFormatVersion) return absl::OkStatus();
  return FailedPrecondition("it has format version ", version, ", and this release knows ",
                            CacheRecord::kFormatVersion, "; upgrade opserve");
}

absl::Status ReadMeasurements(const Json& object, CacheEntry& entry) {
  const auto list = object.find("measurements");
  if (list == object.end() || !list->is_array()) {
    return InvalidArgument("measurements must be a list");
  }
  absl::Status status;
  for (const Json& item : *list) {
    VisitMeasurement(entry.measurements.emplace_back(), ReaderFrom(item, status));
  }
  return status;
}

// Returns a non-object if the line is not JSON, or is deeper or larger than any valid record. The
// bounds matter because the parser's time is quadratic in the sizes of lists and objects.
Json ParseBounded(std::string_view line) {
  constexpr int kMaxItems = 8192;  // In all lists together.
  constexpr int kMaxKeys = 64;     // In one object.
  using Event = Json::parse_event_t;
  int items = 0;
  std::array<int, kMaxDepth + 2> keys{};
  Event last = Event::key;
  const auto check_bounds = [&](int depth, Event event, Json& /*value*/) {
    if (depth > kMaxDepth) throw std::length_error("too deep");
    if (event == Event::object_start) keys[depth + 1] = 0;
    if (event == Event::key) ++keys[depth];
    const bool starts =
        event == Event::value || event == Event::object_start || event == Event::array_start;
    if (starts && last != Event::key) ++items;
    last = event;
    if (items > kMaxItems || keys[depth] > kMaxKeys) throw std::length_error("too large");
    return true;
  };
  try {
    return Json::parse(line, check_bounds, /*allow_exceptions=*/false);
  } catch (const std::length_error&) {
    return nullptr;
  }
}

absl::StatusOr<Json> ParseObject(std::string_view line) {
  Json object = ParseBounded(line);
  if (!object.is_object()) {
    const size_t printable =
        std::ranges::find_if(line, [](char c) { return (c & 0x80) != 0; }) - line.begin();
    return InvalidArgument("expected a record in JSON, and found ",
                           Quote(line.substr(0, std::min<size_t>(printable, 60))));
  }
  return object;
}

}  // namespace

absl::StatusOr<std::string> Encode(const CacheRecord& record) {
  Json object = Json::object();
  object["kind"] = std::string(NameOf(record.kind));
  if (record.kind == Kind::kHeader) {
    object["version"] = CacheRecord::kFormatVersion;
    return object.dump();
  }
  ABSL_RETURN_IF_ERROR(ValidateRecord(record));
  VisitRecord(record, WriterTo(object));
  if (record.kind == Kind::kEntry) {
    Json& list = object["measurements"] = Json::array();
    for (const Measurement& measurement : record.entry.measurements) {
      VisitMeasurement(measurement, WriterTo(list.emplace_back()));
    }
  }
  object["checksum"] = ChecksumOf(record);
  try {
    return object.dump();
  } catch (const Json::type_error&) {
    return InvalidArgument("it has text that is not UTF-8");
  }
}

absl::StatusOr<CacheRecord> DecodeRecord(std::string_view line) {
  ABSL_ASSIGN_OR_RETURN(const Json object, ParseObject(line));
  std::string kind;
  ABSL_RETURN_IF_ERROR(ReadField(object, "kind", kind));
  const auto* const known = std::ranges::find(kKindNames, kind);
  if (known == kKindNames.end()) return InvalidArgument("kind ", Quote(kind), " is unknown");
  CacheRecord record{static_cast<Kind>(known - kKindNames.begin())};
  if (record.kind == Kind::kHeader) {
    ABSL_RETURN_IF_ERROR(CheckVersion(object));
    return record;
  }
  absl::Status status;
  VisitRecord(record, ReaderFrom(object, status));
  ABSL_RETURN_IF_ERROR(status);
  if (record.kind == Kind::kEntry) {
    ABSL_RETURN_IF_ERROR(ReadMeasurements(object, record.entry));
  }
  ABSL_RETURN_IF_ERROR(ValidateRecord(record));
  std::string checksum;
  ABSL_RETURN_IF_ERROR(ReadField(object, "checksum", checksum));
  if (checksum != ChecksumOf(record)) {
    return InvalidArgument("checksum ", Quote(checksum), " does not match the record");
  }
  return record;
}

}  // namespace opserve
