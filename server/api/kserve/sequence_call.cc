#include "server/api/kserve/sequence_call.h"

#include <algorithm>
#include <utility>

#include "core/base/hash.h"
#include "server/api/kserve/parameters.h"
#include "server/auth/access_control.h"
#include "server/models/model_config.h"
#include "server/models/sequence_table.h"
#include "server/models/served_models.h"

namespace opserve::kserve {
namespace {

constexpr std::string_view kId = "sequence_id";

// Returns an empty string for an id that is absent, 0 or empty.
std::string IdOf(const Parameters& parameters) {
  const auto found = parameters.find(kId);
  if (found == parameters.end()) return "";
  if (!found->second.string_param().empty()) return "'" + found->second.string_param();
  const uint64_t number = CountOf(parameters, kId).value_or(0);
  return number == 0 ? "" : absl::StrCat(number);
}

absl::StatusOr<bool> FlagOf(const Parameters& parameters, std::string_view key) {
  const auto found = parameters.find(key);
  if (found == parameters.end()) return false;
  if (found->second.has_bool_param()) return found->second.bool_param();
  return InvalidArgument("parameter ", key, " is not a bool");
}

}  // namespace

std::string SequenceNameOf(const inference::ModelInferRequest& request) {
  const std::string id = IdOf(request.parameters());
  if (id.empty()) return "";
  Sha256 digest;
  digest.Add(request.model_name());
  digest.Add(request.model_version());
  digest.Add(id);
  return digest.FinishAsHex();
}

SequenceCall::SequenceCall(const ServerParts& parts, const inference::ModelInferRequest& request,
                           const Call& call)
    : parts_(parts), request_(request), key_(SequenceNameOf(request)) {
  if (!key_.empty()) key_ = absl::StrCat("kserve ", parts.access.IdentityOf(call), " ", key_);
}

absl::StatusOr<LoadedModel> SequenceCall::FindTarget() {
  if (!key_.empty() && !FlagOf(request_.parameters(), "sequence_start").value_or(false)) {
    open_ = parts_.sequences.Find(key_);
  }
  if (open_ != nullptr) return open_->target();
  return FindServed(parts_.models, request_.model_name(), request_.model_version());
}

absl::StatusOr<SequenceConfig::Position> SequenceCall::ReadPosition() const {
  const Parameters& parameters = request_.parameters();
  if (key_.empty()) {
    return InvalidArgument("model ", Quote(request_.model_name()),
                           " has sequence_batching, so a request needs a sequence_id that is a "
                           "positive number or a text that is not empty");
  }
  SequenceConfig::Position position{.id = CountOf(parameters, kId).value_or(0)};
  ABSL_ASSIGN_OR_RETURN(position.start, FlagOf(parameters, "sequence_start"));
  ABSL_ASSIGN_OR_RETURN(position.end, FlagOf(parameters, "sequence_end"));
  if (position.start || open_ != nullptr) return position;
  return InvalidArgument(
      "sequence ",
      position.id > 0 ? absl::StrCat(position.id) : Quote(parameters.at(kId).string_param()),
      " of model ", Quote(request_.model_name()),
      " is not open: its first request must have the START flag (sequence_start), and it ends with "
      "sequence_end, when it is idle for too long, or when the server restarts");
}

absl::StatusOr<std::shared_ptr<Sequence>> SequenceCall::Begin(const LoadedModel& target) const {
  const std::optional<SequenceConfig>& given = target.config->sequence;
  if (!given) return Internal("the model has no sequence_batching");
  const SequenceConfig& config = *given;
  ABSL_ASSIGN_OR_RETURN(
      SequenceState state,
      SequenceState::Create(parts_.platform, *target.model, config.links(), config.initial()));
  const uint64_t idle =
      target.config->settings.sequence_batching().max_sequence_idle_microseconds();
  return std::make_shared<Sequence>(
      target, std::move(state),
      idle > 0 ? static_cast<double>(idle) / 1e6 : parts_.sequences.options().idle_seconds);
}

absl::Status SequenceCall::Step(const LoadedModel& target, Sequence::Request step,
                                RunControl& control) {
  ABSL_ASSIGN_OR_RETURN(const SequenceConfig::Position position, ReadPosition());
  for (const auto& [name, tensor] : step.feeds) {
    if (target.config->settings.max_batch_size() == 0 || tensor.type().shape[0] == 1) continue;
    return InvalidArgument("input ", Quote(name), " has a batch size of ", tensor.type().shape[0],
                           ", but a request of a sequence has one of 1");
  }
  const std::optional<SequenceConfig>& config = target.config->sequence;
  if (!config) return Internal("the model has no sequence_batching");
  ABSL_ASSIGN_OR_RETURN(const NamedTensors controls,
                        config->ControlsAt(position, parts_.platform.allocator()));
  std::ranges::copy(controls, std::back_inserter(step.feeds));
  if (position.start) {
    ABSL_ASSIGN_OR_RETURN(open_, Begin(target));
  }
  ABSL_RETURN_IF_ERROR(open_->Step(parts_.engine, step, control, parts_.run_metrics).status());
  if (position.end) {
    parts_.sequences.Close(key_);
    return absl::OkStatus();
  }
  return position.start ? parts_.sequences.Add(key_, open_) : absl::OkStatus();
}

}  // namespace opserve::kserve
