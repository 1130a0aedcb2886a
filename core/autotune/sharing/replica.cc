#include "core/autotune/sharing/replica.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "core/base/exceptions.h"

namespace opserve {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kPullInterval(250);
constexpr milliseconds kLongestRetryInterval(4000);
constexpr milliseconds kFirstReadPatience(10000);
constexpr milliseconds kLeasePatience(500);
constexpr double kPromptSeconds = 0.05;

}  // namespace

Replica::Replica(RedisAddress address, SharingOptions options, TuningCache& cache)
    : address_(std::move(address)),
      options_(std::move(options)),
      read_only_(cache.options().read_only),
      entries_(cache, traffic_),
      rules_(MirrorRules(cache, traffic_)),
      hot_shapes_(MirrorHotShapes(cache, traffic_)),
      subscriptions_{cache.Watch([this] { Wake(); }), cache.rules().Watch([this] { Wake(); })},
      thread_(&Replica::RunUntilStopped, this) {}

Replica::~Replica() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Replica::AwaitFirstRead() {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, kFirstReadPatience, [this] { return first_read_ended_; });
  if (read_only_) entries_.Freeze();
}

void Replica::Wake() {
  const std::scoped_lock lock(mutex_);
  woken_ = true;
  changed_.notify_all();
}

std::optional<Lease> Replica::TryLease(const std::string& device, EntryId id) {
  const LeaseName lease = {EntryMirror::TableOf(device), EntryMirror::FieldOf(id)};
  std::unique_lock lock(mutex_);
  if (prompt_) {
    const auto question = questions_.emplace_back(std::make_shared<Question>(Question{lease}));
    woken_ = true;
    changed_.notify_all();
    if (!changed_.wait_for(lock, kLeasePatience, [&] { return question->won || !prompt_; })) {
      prompt_ = false;
    }
    if (question->won == false) return std::nullopt;
  }
  held_.insert(lease);
  return Lease(this, [lease](Replica* self) { self->Release(lease); });
}

void Replica::Release(const LeaseName& lease) {
  const std::scoped_lock lock(mutex_);
  held_.erase(held_.find(lease));
  // A store that is slow or down is spared the call, and lets the lease expire.
  if (!prompt_) return;
  released_.insert(lease);
  woken_ = true;
  changed_.notify_all();
}

SharingStats Replica::Stats() const {
  const std::scoped_lock lock(mutex_);
  SharingStats stats = stats_;
  stats.received = traffic_.received;
  stats.sent = traffic_.sent;
  stats.rejected = traffic_.rejected;
  return stats;
}

Replica::Agenda Replica::TakeAgenda() {
  const Clock::time_point now = Clock::now();
  Agenda agenda{.pull = now >= next_pull_ && !stopping_,
                .questions = std::exchange(questions_, {})};
  for (const LeaseName& lease : std::exchange(released_, {})) {
    if (!held_.contains(lease)) agenda.released.push_back(lease);
  }
  if (now >= next_prolonging_) {
    agenda.prolonged.assign(held_.begin(), held_.end());
    next_prolonging_ = now + milliseconds(static_cast<int64_t>(options_.lease_seconds * 1000 / 4));
  }
  woken_ = false;
  return agenda;
}

absl::Status Replica::Exchange(const Agenda& agenda) {
  // Rules go first, so that an entry does not arrive before a ban on its winner.
  const std::array<Mirror*, 3> mirrors = {rules_.get(), &entries_, hot_shapes_.get()};
  const bool reconnecting = store_ == nullptr;
  if (reconnecting) {
    ABSL_ASSIGN_OR_RETURN(RedisConnection connection, RedisConnection::Open(address_, options_));
    store_ = std::make_unique<SharedStore>(std::move(connection), name_);
    // It may have come back empty or with an older copy, and our last write may have been lost.
    for (Mirror* mirror : mirrors) mirror->Reset();
  }
  if (agenda.pull || reconnecting) {
    for (Mirror* mirror : mirrors) ABSL_RETURN_IF_ERROR(mirror->Pull(*store_));
    next_pull_ = Clock::now() + kPullInterval;
  }
  // An entry is in the store before its lease is free, so the next holder has nothing to measure.
  for (Mirror* mirror : mirrors) ABSL_RETURN_IF_ERROR(mirror->Push(*store_));
  for (const auto& [table, field] : agenda.released) {
    ABSL_RETURN_IF_ERROR(store_->Release(table, field));
  }
  for (const auto& question : agenda.questions) ABSL_RETURN_IF_ERROR(Answer(*question));
  for (const auto& [table, field] : agenda.prolonged) {
    ABSL_RETURN_IF_ERROR(store_->Claim(table, field, options_.lease_seconds).status());
  }
  return absl::OkStatus();
}

absl::Status Replica::Answer(Question& question) {
  const auto& [table, field] = question.lease;
  ABSL_ASSIGN_OR_RETURN(SharedStore::Verdict verdict,
                        store_->Claim(table, field, options_.lease_seconds));
  if (!verdict.text.empty()) entries_.Receive(table, {{field, std::move(verdict.text)}});
  const std::scoped_lock lock(mutex_);
  question.won = verdict.won;
  ++(verdict.won ? stats_.leases_won : stats_.leases_lost);
  changed_.notify_all();
  return absl::OkStatus();
}

void Replica::NoteOutcome(const absl::Status& status) {
  if (!status.ok() && status != last_error_) {
    spdlog::error("cannot use the shared cache {}: {}", address_.ToString(), status.message());
  }
  last_error_ = status;
  if (!status.ok()) store_.reset();
  const std::optional<double> latency = store_ ? store_->TakeLatency() : std::nullopt;
  bool has_connected = false;
  {
    const std::scoped_lock lock(mutex_);
    has_connected = !std::exchange(stats_.connected, status.ok()) && status.ok();
    if (!status.ok()) ++stats_.errors;
    if (!status.ok() || latency) prompt_ = latency && *latency < kPromptSeconds;
    first_read_ended_ = true;
  }
  changed_.notify_all();
  if (has_connected) spdlog::info("sharing the autotune cache through {}", address_.ToString());
}

void Replica::RunUntilStopped() {
  milliseconds retry_interval = kPullInterval;
  std::unique_lock lock(mutex_);
  for (bool last = false; !last;) {
    last = stopping_;
    if (last && store_ == nullptr) break;
    const Agenda agenda = TakeAgenda();
    lock.unlock();
    const absl::Status status = CatchExceptions([&] { return Exchange(agenda); });
    NoteOutcome(status);
    lock.lock();
    if (status.ok()) {
      retry_interval = kPullInterval;
      changed_.wait_until(lock, next_pull_, [this] { return stopping_ || woken_; });
    } else {
      changed_.wait_for(lock, retry_interval, [this] { return stopping_; });
      retry_interval = std::min(2 * retry_interval, kLongestRetryInterval);
    }
  }
}

}  // namespace opserve
