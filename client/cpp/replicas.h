#ifndef OPSERVE_CLIENT_CPP_REPLICAS_H_
#define OPSERVE_CLIENT_CPP_REPLICAS_H_

#include <grpcpp/channel.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "client/cpp/credentials.h"

namespace opserve::client {

using Clock = std::chrono::steady_clock;

// How long a replica that has failed is tried only after the others.
inline constexpr auto kBackoffTime = std::chrono::milliseconds(250);

// One server, and the channel to it.
struct Replica {
  uint64_t id = 0;
  std::string address;
  std::shared_ptr<grpc::Channel> channel;
  std::atomic<Clock::time_point> backoff_until;
};

// The servers that an address resolves to, and the order in which to try them. Thread-safe.
class Replicas {
 public:
  using List = std::vector<std::shared_ptr<Replica>>;

  Replicas(const std::string& addresses, const Credentials& credentials,
           const ClientOptions& options);

  // Whether there are, or ever were, more than one.
  bool several() const { return several_; }

  // Starts a DNS lookup if one is due. It waits for the result only if the last one is stale.
  void Refresh(Clock::time_point deadline);

  // Never empty.
  List All() const;
  // All replicas in the order in which a call should try them: round robin, with those in backoff
  // last.
  List InCallOrder();

  // Puts the replica in backoff, and brings the next DNS lookup forward in case it was replaced.
  void BackOff(Replica& replica);

 private:
  struct Entry {
    std::string address;
    std::string host;  // Empty unless it is a name to look up.
    std::string port;
    std::map<std::string, std::shared_ptr<Replica>> replicas;
    bool check_health = false;
  };

  std::shared_ptr<Replica> Connect(const Entry& entry, const std::string& address);
  void LookUp();

  const Credentials& credentials_;
  const decltype(ClientOptions::resolve) resolve_;
  std::atomic<bool> several_ = false;
  std::atomic<uint32_t> next_index_;
  mutable std::mutex mutex_;
  std::condition_variable looked_up_;
  std::vector<Entry> entries_;
  uint64_t next_id_ = 0;
  bool looking_ = false;
  Clock::time_point last_lookup_ = Clock::time_point::min();
  Clock::time_point next_lookup_ = Clock::time_point::max();  // Stays so if there is no name.
  std::jthread lookup_;
};

}  // namespace opserve::client

#endif  // OPSERVE_CLIENT_CPP_REPLICAS_H_
