// Each request has a thread, as a call of its own would. The threads take turns to read, and the
// call's own thread watches for the server's stopping.

#include "server/api/kserve/infer_stream.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>

#include "core/base/exceptions.h"
#include "core/base/stopwatch.h"
#include "core/runtime/engine.h"
#include "server/api/call_interceptor.h"
#include "server/api/kserve/inference.h"
#include "server/api/kserve/sequence_call.h"
#include "server/call/call_threads.h"

namespace opserve::kserve {
namespace {

// At either limit, the server stops reading a stream until some of its requests are answered.
constexpr size_t kMaxRequests = 64;
constexpr size_t kMaxBytes = 64 << 20;

constexpr std::chrono::milliseconds kWatchInterval(20);
constexpr std::chrono::seconds kIdleThreadLife(1);
// Lets the client receive the last answer before its stream is ended.
constexpr double kIdleSecondsWhenDraining = 0.5;

}  // namespace

class InferStreamHandler::Session {
 public:
  Session(InferStreamHandler& handler, Call& call)
      : handler_(handler),
        parts_(handler.parts_),
        call_(call),
        cancellation_(call.control().cancellation),
        max_threads_(std::min(kMaxRequests, parts_.engine.config().host_pool.max_queue)) {}

  absl::Status Watch() {
    std::unique_lock lock(mutex_);
    ABSL_RETURN_IF_ERROR(StartThread());
    while (!ended_.wait_for(lock, kWatchInterval, [&] { return live_threads_ == 0; })) {
      if (parts_.interceptor.draining() && received_ == answered_ &&
          since_answer_.seconds() > kIdleSecondsWhenDraining) {
        call_.StopReading(absl::UnavailableError("the server is stopping"));
      }
    }
    status_.Update(call_.failure());
    status_.Update(cancellation_.Check());
    return status_;
  }

 private:
  using Request = inference::ModelInferRequest;

  // These two are called with the lock held.
  absl::Status StartThread() {
    ABSL_RETURN_IF_ERROR(CatchExceptions([&] { return parts_.threads.Run([this] { Work(); }); }));
    ++live_threads_;
    return absl::OkStatus();
  }

  void LetAnotherRead() {
    readable_.notify_one();
    if (idle_threads_ > 0 || live_threads_ >= max_threads_ ||
        !handler_.spare_threads_.try_acquire()) {
      return;
    }
    if (!StartThread().ok()) handler_.spare_threads_.release();
  }

  void Work() {
    for (bool more = true; more;) {
      const absl::StatusOr<bool> served =
          CatchExceptions([&]() -> absl::StatusOr<bool> { return ServeNext(); });
      if (!served.ok()) Abandon(served.status());
      more = served.value_or(false);
    }
    const std::scoped_lock lock(mutex_);
    if (--live_threads_ > 0) {
      handler_.spare_threads_.release();
    } else {
      ended_.notify_one();
    }
  }

  // False if this thread is no longer needed.
  bool ServeNext() {
    if (!TakeTurnToRead()) return false;
    Reservation reservation;
    Request request;
    const bool read = call_.Read(request, reservation);
    const size_t bytes = request.ByteSizeLong();
    const std::string sequence = SequenceNameOf(request);
    std::unique_lock lock(mutex_);
    reading_ = false;
    if (!read || closed_) {
      closed_ = true;
      readable_.notify_all();
      return false;
    }
    const uint64_t turn = received_++;
    bytes_ += bytes;
    LetAnotherRead();
    if (!sequence.empty()) {
      const uint64_t needed = std::exchange(sequence_turns_[sequence], turn + 1);
      writable_.wait(lock, [&] { return abandoned_ || answered_ >= needed; });
    }
    lock.unlock();

    Answer(request, turn);

    lock.lock();
    ++answered_;
    std::erase_if(sequence_turns_, [&](const auto& entry) { return entry.second <= answered_; });
    bytes_ -= bytes;
    since_answer_ = {};
    writable_.notify_all();
    return true;
  }

  bool TakeTurnToRead() {
    std::unique_lock lock(mutex_);
    ++idle_threads_;
    const bool has_turn = readable_.wait_for(
        lock, kIdleThreadLife, [&] { return closed_ || (!reading_ && bytes_ < kMaxBytes); });
    --idle_threads_;
    if (!has_turn || closed_) return false;
    reading_ = true;
    return true;
  }

  // False if the stream has been abandoned.
  bool AwaitTurnToWrite(uint64_t turn) {
    std::unique_lock lock(mutex_);
    writable_.wait(lock, [&] { return abandoned_ || answered_ == turn; });
    return !abandoned_;
  }

  void Answer(const Request& request, uint64_t turn) {
    inference::ModelStreamInferResponse response;
    inference::ModelInferResponse& answer = *response.mutable_infer_response();
    const auto infer = [&]() -> absl::Status {
      // The token may have been withdrawn since the stream began.
      ABSL_RETURN_IF_ERROR(parts_.access.Check(Access::kUse, call_));
      RunControl control{Cancellation(call_.deadline())};
      control.poll = [&] {
        if (!cancellation_.Check().ok()) control.cancellation.Cancel();
      };
      // Outputs wait as tensors, which count toward --max-memory.
      return Infer(parts_, request, call_, control, answer, [&] { AwaitTurnToWrite(turn); });
    };
    const absl::Status status = parts_.interceptor.Serve("ModelStreamInfer.request", Access::kUse,
                                                         call_, Stopwatch(), infer);
    if (!status.ok()) {
      answer.Clear();
      answer.set_id(request.id());
      response.set_error_message(status.message());
    }
    (*answer.mutable_parameters())["triton_final_response"].set_bool_param(true);
    if (!AwaitTurnToWrite(turn)) return;
    if (!call_.Write(response)) {
      Abandon(call_.failure());
    } else if (absl::IsUnauthenticated(status)) {
      Abandon(status);
    }
  }

  void Abandon(const absl::Status& reason) {
    cancellation_.Cancel();
    call_.StopReading(reason);
    const std::scoped_lock lock(mutex_);
    status_.Update(reason);
    closed_ = abandoned_ = true;
    readable_.notify_all();
    writable_.notify_all();
  }

  InferStreamHandler& handler_;
  const ServerParts& parts_;
  Call& call_;
  Cancellation& cancellation_;
  const size_t max_threads_;

  std::mutex mutex_;
  std::condition_variable readable_;
  std::condition_variable writable_;
  std::condition_variable ended_;
  size_t live_threads_ = 0;
  size_t idle_threads_ = 0;
  bool reading_ = false;
  bool closed_ = false;     // No more is read.
  bool abandoned_ = false;  // No more is written.
  uint64_t received_ = 0;
  uint64_t answered_ = 0;
  // A sequence's requests run in order. This has, for each, the turn after that of its latest.
  std::map<std::string, uint64_t> sequence_turns_;
  size_t bytes_ = 0;  // The size of the requests that are received but not answered.
  Stopwatch since_answer_;
  absl::Status status_;
};

absl::Status InferStreamHandler::Serve(Call& call) { return Session(*this, call).Watch(); }

}  // namespace opserve::kserve
