#include "server/models/served_models.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "server/models/model_config.h"

namespace opserve {

absl::StatusOr<LoadedModel> FindServed(const ModelTable& models, const std::string& name,
                                       const std::string& version) {
  int64_t number = 0;
  if (!version.empty() && !absl::SimpleAtoi(version, &number)) {
    return InvalidArgument("version ", Quote(version), " of model ", Quote(name),
                           " is not a whole number");
  }
  absl::StatusOr<LoadedModel> found = models.Find(name);
  if (!version.empty() && !(found.ok() && ServedVersion(*found) == number)) {
    found = models.Find(VersionedName(name, number));
  }
  if (found.ok() && found->name.empty()) {
    return NotFound(Quote(name), " is a handle; KServe needs a model that was loaded with a name");
  }
  return found;
}

std::vector<LoadedModel> ListServed(const ModelTable& models, std::string_view name) {
  std::vector<LoadedModel> served = models.List();
  std::erase_if(served, [&](const LoadedModel& loaded) {
    return loaded.config == nullptr || (!name.empty() && BaseName(loaded) != name);
  });
  std::ranges::sort(served, {}, [](const LoadedModel& loaded) {
    return std::pair(BaseName(loaded), ServedVersion(loaded));
  });
  return served;
}

std::string_view BaseName(const LoadedModel& loaded) {
  return std::string_view(loaded.name).substr(0, loaded.name.find('/'));
}

int64_t ServedVersion(const LoadedModel& loaded) { return loaded.version.value_or(1); }

}  // namespace opserve
