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

#include "client/cpp/access.h"

namespace opserve::client {

using Clock = std::chrono::steady_clock;

// How long the others are tried before a replica that has failed.
inline constexpr auto kRestTime = std::chrono::milliseconds(250);

struct Replica {
  uint64_t id = 0;
  std::string address;
  std::shared_ptr<grpc::Channel> channel;
  std::atomic<Clock::time_point> rests_until;
};

// Which servers an address stands for, and whose turn it is. Thread-safe.
class Replicas {
 public:
  using List = std::vector<std::shared_ptr<Replica>>;

  Replicas(const std::string& addresses, const Access& access, const ClientOptions& options);

  // Whether there are, or ever were, more than one.
  bool several() const { return several_; }

  // Starts to look names up when that is due, and waits for it only if the last answer is old.
  void Refresh(Clock::time_point deadline);

  // Never empty.
  List All() const;
  // All, in the order in which a call should try them.
  List InTurn();

  // Tries the others first for a while, and asks soon whether it has a successor.
  void Rest(Replica& replica);

 private:
  struct Entry {
    std::string address;
    std::string host;  // Empty unless it is a name to look up.
    std::string port;
    std::map<std::string, std::shared_ptr<Replica>> replicas;
    bool watched = false;
  };

  std::shared_ptr<Replica> Connect(const Entry& entry, const std::string& address);
  void LookUp();

  const Access& access_;
  const decltype(ClientOptions::resolve) resolve_;
  std::atomic<bool> several_ = false;
  std::atomic<uint32_t> turn_;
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
