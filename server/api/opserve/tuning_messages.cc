#include "server/api/opserve/tuning_messages.h"

#include <vector>

namespace opserve {
namespace {

using Repeated = google::protobuf::RepeatedPtrField<std::string>;

std::vector<std::string> ListOf(const Repeated& items) { return {items.begin(), items.end()}; }

void Fill(Repeated* field, const std::vector<std::string>& items) {
  field->Assign(items.begin(), items.end());
}

v1::TacticMeasurement Describe(const Measurement& measurement) {
  v1::TacticMeasurement message;
  message.set_tactic(measurement.tactic);
  message.set_version(measurement.version);
  message.set_seconds(measurement.seconds);
  message.set_spread(measurement.spread);
  message.set_scratch_bytes(measurement.scratch_bytes);
  message.set_failure(measurement.failure);
  return message;
}

}  // namespace

RuleText Decode(const v1::TacticRule& rule) {
  return {.action = rule.action(),
          .library = rule.library(),
          .from_version = rule.from_version(),
          .before_version = rule.before_version(),
          .tactics = ListOf(rule.tactics()),
          .devices = ListOf(rule.devices()),
          .families = ListOf(rule.families()),
          .dtypes = ListOf(rule.dtypes()),
          .layouts = ListOf(rule.layouts()),
          .problems = ListOf(rule.problems()),
          .reason = rule.reason(),
          .source = rule.source()};
}

absl::StatusOr<EntryFilter> Decode(const v1::CacheFilter& filter) {
  if (filter.unused_seconds() < 0) {
    return InvalidArgument("unused_seconds is ", filter.unused_seconds(), ", below 0");
  }
  return EntryFilter{.device = filter.fingerprint(),
                     .family = filter.family(),
                     .problem = filter.problem(),
                     .version = filter.version(),
                     .unused_seconds = filter.unused_seconds(),
                     .other_devices = filter.other_devices()};
}

v1::TacticRule Describe(const Rule& rule) {
  const RuleText& text = rule.text;
  v1::TacticRule message;
  message.set_id(rule.id);
  message.set_action(text.action);
  message.set_library(text.library);
  message.set_from_version(text.from_version);
  message.set_before_version(text.before_version);
  Fill(message.mutable_tactics(), text.tactics);
  Fill(message.mutable_devices(), text.devices);
  Fill(message.mutable_families(), text.families);
  Fill(message.mutable_dtypes(), text.dtypes);
  Fill(message.mutable_layouts(), text.layouts);
  Fill(message.mutable_problems(), text.problems);
  message.set_reason(text.reason);
  message.set_source(text.source);
  message.set_added_unix_ms(rule.added.value_or(0));
  return message;
}

v1::CacheEntryInfo Describe(const CacheEntry& entry) {
  v1::CacheEntryInfo message;
  message.set_id(absl::StrCat(absl::Hex(entry.id(), absl::kZeroPad16)));
  message.set_fingerprint(entry.device);
  message.set_problem(entry.problem);
  message.set_family(entry.family);
  for (const Measurement& measurement : entry.measurements) {
    *message.add_measurements() = Describe(measurement);
  }
  message.set_uses(entry.uses);
  message.set_last_used_unix_seconds(entry.last_used);
  return message;
}

v1::ExplainResponse Describe(const Explanation& explanation) {
  v1::ExplainResponse message;
  message.set_device(explanation.device);
  message.set_problem(explanation.problem);
  message.set_family(explanation.family);
  for (const auto& candidate : explanation.candidates) {
    v1::ExplainedCandidate& row = *message.add_candidates();
    *row.mutable_measurement() = Describe(candidate.measurement);
    row.set_measured(candidate.measured);
    row.set_layouts(candidate.layouts);
    row.set_banned_by(candidate.banned_by);
    row.set_wins(candidate.wins);
    row.set_verdict(candidate.verdict);
  }
  message.set_winner(explanation.winner);
  message.set_why(explanation.why);
  return message;
}

}  // namespace opserve
