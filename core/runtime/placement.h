#ifndef OPSERVE_CORE_RUNTIME_PLACEMENT_H_
#define OPSERVE_CORE_RUNTIME_PLACEMENT_H_

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "core/kernel/platform.h"
#include "core/compiler/model.h"

namespace opserve {

// Spreads the models that ask for device "auto" over equal devices. A model stays where it first
// ran, with its weights and plans, and a new one goes where the least memory is taken. Thread-safe.
class Placement {
 public:
  explicit Placement(const Platform& platform) : platform_(platform) {}

  // `found` is what Platform::FindDevice made of `device_name` and `backend`.
  Device* Place(const Model& model, std::string_view device_name, Backend backend, Device* found);

  void Forget(const std::string& handle);

 private:
  struct Home {
    Device* device;
    size_t bytes;
    uint64_t last_use;
  };

  double ShareTaken(const Device* device) const;

  const Platform& platform_;
  std::mutex mutex_;
  absl::flat_hash_map<std::string, Home> homes_;  // By handle.
  uint64_t uses_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_PLACEMENT_H_
