#include "core/autotune/sharing/replica.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "core/base/exceptions.h"

namespace opserve {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kPullInterval(250);
constexpr milliseconds kMaxRetryInterval(4000);
constexpr milliseconds kFirstReadTimeout(10000);
constexpr milliseconds kLeaseTimeout(500);
constexpr double kResponsiveSeconds = 0.05;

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
  changed_.wait_for(lock, kFirstReadTimeout, [this] { return first_read_ended_; });
  if (read_only_) entries_.Freeze();
}

void Replica::Wake() {
  const std::scoped_lock lock(mutex_);
  woken_ = true;
  changed_.notify_all();
}

std::optional<Lease> Replica::TryLease(const std::string& device, EntryId id) {
  const LeaseName lease = {EntryMirror::TableOf(device), EntryMirror::HashFieldOf(id)};
  std::unique_lock lock(mutex_);
  if (responsive_) {
    const auto request = requests_.emplace_back(std::make_shared<LeaseRequest>(lease));
    woken_ = true;
    changed_.notify_all();
    if (!changed_.wait_for(lock, kLeaseTimeout, [&] { return request->won || !responsive_; })) {
      responsive_ = false;
    }
    if (request->won == false) return std::nullopt;
  }
  held_.insert(lease);
  return Lease(this, [lease](Replica* self) { self->Release(lease); });
}

void Replica::Release(const LeaseName& lease) {
  const std::scoped_lock lock(mutex_);
  held_.erase(held_.find(lease));
  // If the store is slow or down, the lease is left to expire.
  if (!responsive_) return;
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

Replica::SyncWork Replica::TakeWork() {
  const Clock::time_point now = Clock::now();
  SyncWork work{.pull = now >= next_pull_ && !stopping_, .requests = std::exchange(requests_, {})};
  for (const LeaseName& lease : std::exchange(released_, {})) {
    if (!held_.contains(lease)) work.released.push_back(lease);
  }
  if (now >= next_renewal_) {
    work.renewed.assign(held_.begin(), held_.end());
    next_renewal_ = now + milliseconds(static_cast<int64_t>(options_.lease_seconds * 1000 / 4));
  }
  woken_ = false;
  return work;
}

absl::Status Replica::Sync(const SyncWork& work) {
  // Rules go first, so that an entry does not arrive before a ban on its winner.
  const std::array<Mirror*, 3> mirrors = {rules_.get(), &entries_, hot_shapes_.get()};
  const bool reconnecting = store_ == nullptr;
  if (reconnecting) {
    ABSL_ASSIGN_OR_RETURN(RedisConnection connection, RedisConnection::Open(address_, options_));
    store_ = std::make_unique<SharedStore>(std::move(connection), owner_id_);
    // The store may have restarted empty or from an older copy, and lost our last write.
    for (Mirror* mirror : mirrors) mirror->Reset();
  }
  if (work.pull || reconnecting) {
    for (Mirror* mirror : mirrors) ABSL_RETURN_IF_ERROR(mirror->Pull(*store_));
    next_pull_ = Clock::now() + kPullInterval;
  }
  // Push before releasing leases, so that the next holder finds the entry and measures nothing.
  for (Mirror* mirror : mirrors) ABSL_RETURN_IF_ERROR(mirror->Push(*store_));
  for (const auto& [table, field] : work.released) {
    ABSL_RETURN_IF_ERROR(store_->Release(table, field));
  }
  for (const auto& request : work.requests) ABSL_RETURN_IF_ERROR(RequestLease(*request));
  for (const auto& [table, field] : work.renewed) {
    ABSL_RETURN_IF_ERROR(store_->Claim(table, field, options_.lease_seconds).status());
  }
  return absl::OkStatus();
}

absl::Status Replica::RequestLease(LeaseRequest& request) {
  const auto& [table, field] = request.lease;
  ABSL_ASSIGN_OR_RETURN(SharedStore::ClaimResult claim,
                        store_->Claim(table, field, options_.lease_seconds));
  if (!claim.text.empty()) entries_.Receive(table, {{field, std::move(claim.text)}});
  const std::scoped_lock lock(mutex_);
  request.won = claim.won;
  ++(claim.won ? stats_.leases_won : stats_.leases_lost);
  changed_.notify_all();
  return absl::OkStatus();
}

void Replica::RecordSyncStatus(const absl::Status& status) {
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
    if (!status.ok() || latency) responsive_ = latency && *latency < kResponsiveSeconds;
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
    const SyncWork work = TakeWork();
    lock.unlock();
    const absl::Status status = CatchExceptions([&] { return Sync(work); });
    RecordSyncStatus(status);
    lock.lock();
    if (status.ok()) {
      retry_interval = kPullInterval;
      changed_.wait_until(lock, next_pull_, [this] { return stopping_ || woken_; });
    } else {
      changed_.wait_for(lock, retry_interval, [this] { return stopping_; });
      retry_interval = std::min(2 * retry_interval, kMaxRetryInterval);
    }
  }
}

}  // namespace opserve
