#include "server/api/opserve/sequences.h"

#include <algorithm>
#include <random>
#include <thread>

#include "server/api/opserve/codec.h"
#include "server/models/model_interface.h"
#include "server/models/model_table.h"
#include "server/models/sequence_table.h"

namespace opserve {
namespace {

constexpr std::chrono::milliseconds kWatchInterval(100);

// Whoever knows a sequence's id may use it, so nobody must be able to guess one.
std::string SecretId() {
  std::random_device entropy;
  std::string id;
  for (int i = 0; i < 4; ++i) absl::StrAppend(&id, absl::Hex(entropy(), absl::kZeroPad8));
  return id;
}

// The prefix keeps a caller from naming the sequences of the KServe service.
std::string KeyOf(const std::string& id) { return "opserve " + id; }

absl::Status Open(const ServerParts& parts, const v1::OpenSequenceRequest& request,
                  v1::OpenSequenceResponse& response) {
  ABSL_ASSIGN_OR_RETURN(LoadedModel target, parts.models.Find(request.model(), request.holder()));
  ABSL_ASSIGN_OR_RETURN(target.defaults, Overlay(target.defaults, request.options()));
  ABSL_RETURN_IF_ERROR(parts.engine.Resolve(target.defaults).status());
  ABSL_ASSIGN_OR_RETURN(NamedTensors initial, DecodeTensors(request.initial(), "initial value",
                                                            parts.platform.allocator()));
  ABSL_RETURN_IF_ERROR(CheckFeeds(target, initial));
  SequenceState::Links links(request.state().begin(), request.state().end());
  // A map has no order, and sequences share plans only if they agree on one.
  std::ranges::sort(links);
  for (const auto& [input, output] : links) ABSL_RETURN_IF_ERROR(CheckFetch(target, {output}));
  ABSL_ASSIGN_OR_RETURN(SequenceState state, SequenceState::Create(parts.platform, *target.model,
                                                                   links, std::move(initial)));
  response.set_id(SecretId());
  return parts.sequences.Add(KeyOf(response.id()),
                             std::make_shared<Sequence>(std::move(target), std::move(state),
                                                        parts.sequences.options().idle_seconds));
}

void Hold(const ServerParts& parts, const std::string& key, const Cancellation& cancellation) {
  while (parts.sequences.Find(key) != nullptr && cancellation.Check().ok() &&
         !parts.interceptor.draining()) {
    std::this_thread::sleep_for(kWatchInterval);
  }
  parts.sequences.Close(key);
}

}  // namespace

absl::StatusOr<std::shared_ptr<Sequence>> FindSequence(const ServerParts& parts,
                                                       const std::string& id) {
  if (std::shared_ptr<Sequence> sequence = parts.sequences.Find(KeyOf(id))) return sequence;
  return FailedPrecondition(
      "the sequence is not open on this server, and its state is gone: it was closed, it was idle "
      "for too long (--idle-sequence-seconds), its connection broke, or the server restarted");
}

void AddSequenceMethods(const ServerParts& parts, Service& service) {
  service.AddUnary<v1::OpenSequenceRequest, v1::OpenSequenceResponse>(
      {"OpenSequence", Access::kUse, Method::Requests::kLarge},
      [&](const auto& request, auto& response, Call&) { return Open(parts, request, response); });
  service.AddServerStream<v1::HoldSequenceRequest>(
      {"HoldSequence", Access::kUse}, [&](const auto& request, const auto& /*write*/, Call& call) {
        Hold(parts, KeyOf(request.id()), call.control().cancellation);
        return absl::OkStatus();
      });
  service.AddUnary<v1::CloseSequenceRequest, v1::CloseSequenceResponse>(
      {"CloseSequence", Access::kUse}, [&](const auto& request, auto& /*response*/, Call&) {
        parts.sequences.Close(KeyOf(request.id()));
        return absl::OkStatus();
      });
}

}  // namespace opserve
