#ifndef OPSERVE_CLIENT_CPP_RETRIES_H_
#define OPSERVE_CLIENT_CPP_RETRIES_H_

#include <cstdint>
#include <map>

#include "absl/status/status.h"
#include "client/cpp/replicas.h"

namespace opserve::client {

// Bounds how often one call is sent to servers that fail it. Outages in which the call reached no
// server do not count.
class Retries {
 public:
  bool spent() const { return sent_ >= kMostSent; }

  void Note(const Replica& replica, const absl::Status& outage);

  // The replica's last failure, or OK if it may get the call now. `has_prospect` says that another
  // will soon take the call, so no try is spent on this one.
  absl::Status Objection(const Replica& replica, bool has_prospect = false) const;

 private:
  static constexpr int kMostSent = 5;

  struct Failure {
    absl::Status status;
    int count = 0;
    Clock::time_point pause_ends;
  };

  std::map<uint64_t, Failure> failures_;
  int sent_ = 0;
};

}  // namespace opserve::client

#endif  // OPSERVE_CLIENT_CPP_RETRIES_H_
