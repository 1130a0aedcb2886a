#ifndef OPSERVE_CORE_AUTOTUNE_SHARING_SHARED_STORE_H_
#define OPSERVE_CORE_AUTOTUNE_SHARING_SHARED_STORE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/autotune/sharing/redis_connection.h"

namespace opserve {

// A map in the store that keeps the order of its changes, and how far one reader has followed them.
struct SharedTable {
  std::string name;
  uint64_t max_bytes = 0;  // Beyond it, what was written longest ago is dropped.
  std::string epoch;       // Differs once the store has lost the table.
  int64_t position = 0;
};

struct SharedValue {
  std::string field;
  std::string text;
};

// What replicas do with Valkey or Redis: follow tables, write to them, and hold leases. Each call
// is one atomic script. For one thread; drop it after an error.
class SharedStore {
 public:
  struct Changes {
    bool restarted = false;  // The table is another than before, and is read from its start.
    bool more = false;
    std::vector<SharedValue> values;
  };

  struct Verdict {
    bool won = false;
    std::string text;  // The field's value; empty if it has none.
  };

  // `owner` tells this replica's leases from those of the others.
  SharedStore(RedisConnection connection, std::string owner)
      : connection_(std::move(connection)), owner_(std::move(owner)) {}

  absl::StatusOr<Changes> Read(SharedTable& table);
  absl::Status Write(SharedTable& table, std::vector<SharedValue> values);

  // Takes or prolongs the lease on a field.
  absl::StatusOr<Verdict> Claim(const std::string& table, const std::string& field, double seconds);
  absl::Status Release(const std::string& table, const std::string& field);

  // The shortest round trip since the last call, which a busy host hardly lengthens.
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
