#ifndef OPSERVE_CORE_AUTOTUNE_SHARING_REPLICA_H_
#define OPSERVE_CORE_AUTOTUNE_SHARING_REPLICA_H_

#include <array>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "core/autotune/cache/peers.h"
#include "core/autotune/sharing/mirror.h"

namespace opserve {

// Connects this server's cache to the store that the replicas share. A background thread does all
// the communication, so a slow store cannot block a request for long. Thread-safe.
class Replica : public Peers {
 public:
  Replica(RedisAddress address, SharingOptions options, TuningCache& cache);

  // Sends the remaining changes if the store is connected.
  ~Replica() override;

  // Waits up to ten seconds for the first read of the store to succeed or fail.
  void AwaitFirstRead();

  std::optional<Lease> TryLease(const std::string& device, EntryId id) override;
  SharingStats Stats() const override;

 private:
  using Clock = std::chrono::steady_clock;
  using LeaseName = std::pair<std::string, std::string>;  // A table and a hash field.

  // A call of TryLease that waits for the background thread to ask the store.
  struct LeaseRequest {
    LeaseName lease;
    std::optional<bool> won;
  };

  // What one round of Sync has to do, apart from sending changes.
  struct SyncWork {
    bool pull = false;
    std::vector<LeaseName> released;
    std::vector<std::shared_ptr<LeaseRequest>> requests;
    std::vector<LeaseName> renewed;
  };

  void Wake();
  void Release(const LeaseName& lease);
  SyncWork TakeWork();
  absl::Status Sync(const SyncWork& work);
  absl::Status RequestLease(LeaseRequest& request);
  void RecordSyncStatus(const absl::Status& status);
  void RunUntilStopped();

  const RedisAddress address_;
  const SharingOptions options_;
  const bool read_only_;
  const std::string owner_id_ = RandomName();
  TrafficCounts traffic_;

  // Used by the background thread.
  EntryMirror entries_;
  const std::unique_ptr<Mirror> rules_;
  const std::unique_ptr<Mirror> hot_shapes_;
  std::unique_ptr<SharedStore> store_;
  absl::Status last_error_;
  Clock::time_point next_pull_;
  Clock::time_point next_renewal_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  SharingStats stats_{.enabled = true};
  bool first_read_ended_ = false;
  bool responsive_ = false;  // The store replies fast enough for TryLease to wait.
  bool woken_ = false;
  bool stopping_ = false;
  std::multiset<LeaseName> held_;
  std::set<LeaseName> released_;
  std::vector<std::shared_ptr<LeaseRequest>> requests_;

  std::array<Subscription, 2> subscriptions_;
  std::thread thread_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_SHARING_REPLICA_H_
