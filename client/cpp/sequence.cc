#include "client/cpp/sequence.h"

#include <utility>

#include "client/cpp/model_reloader.h"
#include "client/cpp/router.h"
#include "opserve/v1/opserve.grpc.pb.h"

namespace opserve::client {
namespace {

using Stub = v1::OpserveService::Stub;

constexpr std::chrono::seconds kCloseTime(5);

}  // namespace

struct Sequence::State {
  State(Client opener, Call& call, std::string secret)
      : client(std::move(opener)), replica(call.replica()), id(std::move(secret)) {
    v1::HoldSequenceRequest request;
    request.set_id(id);
    call.Authorize(hold_context);
    hold = Stub(replica->channel).HoldSequence(&hold_context, request);
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    // The hold may not have reached the server yet.
    v1::CloseSequenceRequest request;
    request.set_id(id);
    v1::CloseSequenceResponse response;
    Router(client.WithTimeout(kCloseTime))
        .To(replica)
        .Unary(&Stub::CloseSequence, request, response)
        .IgnoreError();
    hold_context.TryCancel();
    hold->Finish();
  }

  Client client;
  std::shared_ptr<Replica> replica;
  std::string id;
  uint64_t steps = 0;
  // The server closes the sequence when this call ends, so also if this process does.
  grpc::ClientContext hold_context;
  std::unique_ptr<grpc::ClientReader<v1::HoldSequenceResponse>> hold;
};

Sequence::Sequence(std::unique_ptr<State> state) : state_(std::move(state)) {}
Sequence::Sequence(Sequence&&) noexcept = default;
Sequence& Sequence::operator=(Sequence&&) noexcept = default;
Sequence::~Sequence() = default;

absl::StatusOr<Sequence> Sequence::Open(const Client& client, const std::string& model,
                                        const std::map<std::string, std::string>& state,
                                        const std::vector<v1::Tensor>& initial,
                                        const v1::RunOptions& options) {
  ModelReloader& reloader = ReloaderOf(client);
  v1::OpenSequenceRequest request;
  request.set_model(model);
  request.set_holder(reloader.HolderOf(model));
  request.mutable_state()->insert(state.begin(), state.end());
  request.mutable_initial()->Add(initial.begin(), initial.end());
  *request.mutable_options() = options;
  std::unique_ptr<State> opened;
  ABSL_RETURN_IF_ERROR(reloader.OnAny(Router(client), model, [&](Call& call) {
    v1::OpenSequenceResponse response;
    absl::Status status = call.Unary(&Stub::OpenSequence, request, response);
    if (status.ok()) opened = std::make_unique<State>(client, call, response.id());
    return status;
  }));
  return Sequence(std::move(opened));
}

absl::StatusOr<v1::RunResponse> Sequence::Run(const std::vector<v1::Tensor>& feeds,
                                              const std::vector<std::string>& fetch) {
  v1::RunRequest request;
  request.mutable_sequence()->set_id(state_->id);
  request.mutable_sequence()->set_number(state_->steps + 1);
  request.mutable_feeds()->Add(feeds.begin(), feeds.end());
  request.mutable_fetch()->Add(fetch.begin(), fetch.end());
  v1::RunResponse response;
  ABSL_RETURN_IF_ERROR(
      Router(state_->client).To(state_->replica).Unary(&Stub::Run, request, response));
  ++state_->steps;
  return response;
}

}  // namespace opserve::client
