#include "core/runtime/placement.h"

#include <algorithm>
#include <vector>

#include "absl/strings/match.h"

namespace opserve {
namespace {

// Forget is never called for a graph that runs without being loaded, so the table needs a bound.
constexpr size_t kMaxAssignments = 4096;

}  // namespace

Device* Placement::Place(const Model& model, std::string_view device_name, Backend backend,
                         Device* found) {
  const bool automatic = device_name.empty() || absl::EqualsIgnoreCase(device_name, "auto");
  if (found->info().is_host() || !automatic) return found;
  std::vector<Device*> peers;
  for (const std::unique_ptr<Device>& device : platform_.devices()) {
    const DeviceInfo& info = device->info();
    if (info.kind == found->info().kind &&
        (backend == Backend::kUndefined || std::ranges::count(info.backends, backend) > 0)) {
      peers.push_back(device.get());
    }
  }
  if (peers.size() == 1) return found;

  const std::scoped_lock lock(mutex_);
  auto entry = assignments_.find(model.handle());
  if (entry == assignments_.end() || std::ranges::count(peers, entry->second.device) == 0) {
    if (assignments_.size() >= kMaxAssignments) {
      assignments_.erase(std::ranges::min_element(assignments_, {},
                                                  [](const auto& x) { return x.second.last_use; }));
    }
    Device* const emptiest =
        std::ranges::min(peers, {}, [this](const Device* peer) { return MemoryShareUsed(peer); });
    entry =
        assignments_.insert_or_assign(model.handle(), Assignment{emptiest, model.bytes()}).first;
  }
  entry->second.last_use = ++uses_;
  return entry->second.device;
}

void Placement::Forget(const std::string& handle) {
  const std::scoped_lock lock(mutex_);
  assignments_.erase(handle);
}

double Placement::MemoryShareUsed(const Device* device) const {
  size_t bytes = 0;
  for (const auto& [handle, entry] : assignments_)
    bytes += entry.device == device ? entry.bytes : 0;
  return static_cast<double>(bytes) / static_cast<double>(device->info().memory_bytes);
}

}  // namespace opserve
