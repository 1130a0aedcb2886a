#include "core/autotune/cache/cache_entry.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "core/base/hash.h"

namespace opserve {
namespace {

constexpr uint64_t kRowOverheadBytes = 48;
constexpr size_t kMaxNameBytes = 2048;
constexpr size_t kMaxTextBytes = 64 << 10;
constexpr size_t kMaxMeasurements = 4096;
constexpr double kMaxSeconds = kUntimed;
constexpr uint64_t kMaxCount = uint64_t{1} << 53;

auto KeyOf(const Measurement& measurement) {
  return std::tie(measurement.tactic, measurement.version);
}

auto PrecedenceOf(const Measurement& m) {
  return std::tuple(m.usable(), m.seconds, m.spread, m.scratch_bytes, std::string_view(m.failure));
}

absl::Status CheckText(std::string_view field, std::string_view text, size_t min, size_t max) {
  if (text.size() < min || text.size() > max) {
    return InvalidArgument(field, " has ", text.size(), " bytes, and must have ", min, " to ", max);
  }
  if (std::ranges::any_of(text, absl::ascii_iscntrl)) {
    return InvalidArgument(field, " ", Quote(text), " has a control character");
  }
  return absl::OkStatus();
}

absl::Status CheckSeconds(std::string_view field, double seconds) {
  if (seconds >= 0 && seconds <= kMaxSeconds) return absl::OkStatus();
  return InvalidArgument(field, " is ", seconds, ", and must be from 0 to ", kMaxSeconds);
}

absl::Status CheckMeasurement(const Measurement& measurement) {
  ABSL_RETURN_IF_ERROR(CheckText("tactic", measurement.tactic, 1, kMaxNameBytes));
  ABSL_RETURN_IF_ERROR(CheckText("version", measurement.version, 0, kMaxNameBytes));
  ABSL_RETURN_IF_ERROR(CheckSeconds("seconds", measurement.seconds));
  ABSL_RETURN_IF_ERROR(CheckSeconds("spread", measurement.spread));
  if (measurement.scratch_bytes < 0) {
    return InvalidArgument("scratch_bytes is ", measurement.scratch_bytes, ", which is negative");
  }
  if (measurement.failure.size() > kMaxTextBytes) {
    return InvalidArgument("failure has more than ", kMaxTextBytes, " bytes");
  }
  return absl::OkStatus();
}

std::string_view InstructionSetOf(std::string_view device) {
  for (const std::string_view word : absl::StrSplit(device, ' ')) {
    if (word.starts_with("isa=") || word.starts_with("sm_")) return word;
  }
  return {};
}

}  // namespace

bool AreAlike(std::string_view device, std::string_view other) {
  const std::string_view instructions = InstructionSetOf(device);
  return !instructions.empty() && instructions == InstructionSetOf(other);
}

EntryId EntryIdOf(std::string_view device, std::string_view problem) {
  return Checksum(absl::StrCat(device, "\n", problem));
}

uint64_t CacheEntry::bytes() const {
  const uint64_t row = device.size() + problem.size() + family.size() + kRowOverheadBytes;
  uint64_t total = row;
  for (const Measurement& m : measurements) {
    total += row + m.tactic.size() + m.version.size() + m.failure.size();
  }
  return total;
}

bool MergeMeasurements(const std::vector<Measurement>& more, std::vector<Measurement>& known) {
  bool changed = false;
  for (const Measurement& measurement : more) {
    const auto place = std::ranges::lower_bound(known, KeyOf(measurement), {}, KeyOf);
    if (place == known.end() || KeyOf(*place) != KeyOf(measurement)) {
      known.insert(place, measurement);
      changed = true;
    } else if (PrecedenceOf(measurement) < PrecedenceOf(*place)) {
      *place = measurement;
      changed = true;
    }
  }
  return changed;
}

absl::Status Validate(const CacheEntry& entry) {
  ABSL_RETURN_IF_ERROR(CheckText("device", entry.device, 1, kMaxNameBytes));
  ABSL_RETURN_IF_ERROR(CheckText("problem", entry.problem, 1, kMaxTextBytes));
  ABSL_RETURN_IF_ERROR(CheckText("family", entry.family, 1, kMaxNameBytes));
  if (entry.measurements.size() > kMaxMeasurements) {
    return InvalidArgument("measurements has ", entry.measurements.size(),
                           " items, and may have at most ", kMaxMeasurements);
  }
  if (entry.edition > kMaxCount || entry.uses > kMaxCount || entry.last_used < 0) {
    return InvalidArgument("edition, uses or last_used is out of range");
  }
  for (const Measurement& measurement : entry.measurements) {
    ABSL_RETURN_IF_ERROR(CheckMeasurement(measurement));
  }
  return absl::OkStatus();
}

}  // namespace opserve
