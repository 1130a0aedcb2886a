#ifndef OPSERVE_CORE_AUTOTUNE_SHARING_SHARED_STORE_H_
#define OPSERVE_CORE_AUTOTUNE_SHARING_SHARED_STORE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/autotune/sharing/redis_connection.h"

namespace opserve {

// A map in the store that records the order of its writes, with one reader's position in that
// order.
struct SharedTable {
  std::string name;
  uint64_t max_bytes = 0;  // Above this size, the oldest writes are dropped.
  std::string epoch;       // A random name that changes if the store loses the table.
  int64_t position = 0;
};

struct SharedValue {
  std::string field;
  std::string text;
};

// The operations that replicas need from Valkey or Redis: reading the changes to a table, writing
// to it, and holding leases. Each call runs one atomic script. Use it from one thread, and discard
// it after an error.
class SharedStore {
 public:
  struct Changes {
    bool restarted = false;  // The table was lost or replaced, and is read from its start.
    bool more = false;
    std::vector<SharedValue> values;
  };

  struct ClaimResult {
    bool won = false;
    std::string text;  // The field's value; empty if it has none.
  };

  // `owner` distinguishes this replica's leases from those of the others.
  SharedStore(RedisConnection connection, std::string owner)
      : connection_(std::move(connection)), owner_(std::move(owner)) {}

  absl::StatusOr<Changes> Read(SharedTable& table);
  absl::Status Write(SharedTable& table, std::vector<SharedValue> values);

  // Acquires or renews the lease on a field of a table.
  absl::StatusOr<ClaimResult> Claim(const std::string& table, const std::string& field,
                                    double seconds);
  absl::Status Release(const std::string& table, const std::string& field);

  // Returns the shortest round trip since the last call. Load on this host barely affects a
  // minimum.
  std::optional<double> TakeLatency() { return std::exchange(latency_, std::nullopt); }

 private:
  absl::StatusOr<std::vector<std::string>> Run(const char* script,
                                               const std::vector<std::string>& keys,
                                               std::vector<std::string> arguments);

  RedisConnection connection_;
  std::string owner_;
  std::optional<double> latency_;
};

// 128 random bits, in hexadecimal.
std::string RandomName();

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_SHARING_SHARED_STORE_H_
