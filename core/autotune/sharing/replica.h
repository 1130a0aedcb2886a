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

#include "core/autotune/sharing/mirror.h"
#include "core/autotune/cache/peers.h"

namespace opserve {

// This server as one of several that share a store. Only its own thread talks to the store.
class Replica : public Peers {
 public:
  Replica(RedisAddress address, SharingOptions options, TuningCache& cache);

  // Sends what is left, if the store is there.
  ~Replica() override;

  // Waits until the store has been read or has failed, for a few seconds at most.
  void AwaitFirstRead();

  std::optional<Lease> TryLease(const std::string& device, EntryId id) override;
  SharingStats Stats() const override;

 private:
  using Clock = std::chrono::steady_clock;
  using LeaseName = std::pair<std::string, std::string>;  // A table and a field.

  struct Question {
    LeaseName lease;
    std::optional<bool> won;
  };

  // What one exchange with the store has to do, beside sending changes.
  struct Agenda {
    bool pull = false;
    std::vector<LeaseName> released;
    std::vector<std::shared_ptr<Question>> questions;
    std::vector<LeaseName> prolonged;
  };

  void Wake();
  void Release(const LeaseName& lease);
  Agenda TakeAgenda();
  absl::Status Exchange(const Agenda& agenda);
  absl::Status Answer(Question& question);
  void NoteOutcome(const absl::Status& status);
  void RunUntilStopped();

  const RedisAddress address_;
  const SharingOptions options_;
  const bool read_only_;
  const std::string name_ = RandomName();
  Traffic traffic_;

  // The thread's.
  EntryMirror entries_;
  const std::unique_ptr<Mirror> rules_;
  const std::unique_ptr<Mirror> hot_shapes_;
  std::unique_ptr<SharedStore> store_;
  absl::Status last_error_;
  Clock::time_point next_pull_;
  Clock::time_point next_prolonging_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  SharingStats stats_{.enabled = true};
  bool first_read_ended_ = false;
  bool prompt_ = false;  // The store answers fast enough to be waited for.
  bool woken_ = false;
  bool stopping_ = false;
  std::multiset<LeaseName> held_;
  std::set<LeaseName> released_;
  std::vector<std::shared_ptr<Question>> questions_;

  std::array<Subscription, 2> subscriptions_;
  std::thread thread_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_SHARING_REPLICA_H_
