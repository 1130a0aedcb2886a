#ifndef OPSERVE_CORE_RUNTIME_PLACEMENT_H_
#define OPSERVE_CORE_RUNTIME_PLACEMENT_H_

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "core/compiler/model.h"
#include "core/kernel/platform.h"

namespace opserve {

// Spreads the models that ask for device "auto" over the devices of one kind. A model stays where
// it first ran, since its weights and plans are there. A new model goes to the device with the
// smallest share of its memory in use. Thread-safe.
class Placement {
 public:
  explicit Placement(const Platform& platform) : platform_(platform) {}

  // Returns the model's device. `found` is the result of Platform::FindDevice for `device_name` and
  // `backend`.
  Device* Place(const Model& model, std::string_view device_name, Backend backend, Device* found);

  void Forget(const std::string& handle);

 private:
  struct Assignment {
    Device* device;
    size_t bytes;
    uint64_t last_use;
  };

  double MemoryShareUsed(const Device* device) const;

  const Platform& platform_;
  std::mutex mutex_;
  absl::flat_hash_map<std::string, Assignment> assignments_;  // By handle.
  uint64_t uses_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_PLACEMENT_H_
