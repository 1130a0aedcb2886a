#include "core/kernel/backend.h"

#include <limits>

#include "absl/strings/match.h"
#include "core/base/suggest.h"

namespace opserve {

absl::StatusOr<Backend> BackendNames::Register(std::string_view name) {
  if (name.empty()) return InvalidArgument("a backend needs a name");
  if (Parse(name).ok()) {
    return absl::AlreadyExistsError("backend " + Quote(name) + " is registered twice");
  }
  if (names_.size() > std::numeric_limits<uint8_t>::max()) {
    return ResourceExhausted("no id is left for backend ", Quote(name));
  }
  names_.emplace_back(name);
  return static_cast<Backend>(names_.size() - 1);
}

absl::StatusOr<Backend> BackendNames::Parse(std::string_view name) const {
  for (size_t id = 0; id < names_.size(); ++id) {
    if (!absl::EqualsIgnoreCase(name, names_[id])) continue;
    const auto backend = static_cast<Backend>(id);
    return backend == Backend::kKps && kps_is_gpu_ ? Backend::kGpu : backend;
  }
  return NotFound("unknown backend ", Quote(name), Suggest(name, names_));
}

absl::StatusOr<std::string> BackendNames::Name(Backend backend) const {
  const auto id = static_cast<size_t>(backend);
  if (id >= names_.size()) return InvalidArgument("no backend has the id ", id);
  return names_[id];
}

}  // namespace opserve
