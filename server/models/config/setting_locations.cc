#include "server/models/config/setting_locations.h"

#include <algorithm>

namespace opserve {

int SettingLocations::LineOf(std::string_view path) const {
  if (const auto found = lines_.find(path); found != lines_.end()) return found->second;
  const std::string prefix = absl::StrCat(path, ".");
  int first = 0;
  for (auto inner = lines_.lower_bound(prefix);
       inner != lines_.end() && inner->first.starts_with(prefix); ++inner) {
    first = first == 0 ? inner->second : std::min(first, inner->second);
  }
  const size_t dot = path.rfind('.');
  return first > 0 || dot == std::string_view::npos ? first : LineOf(path.substr(0, dot));
}

absl::Status SettingLocations::WithLocation(std::string_view path,
                                            const absl::Status& status) const {
  if (status.ok()) return status;
  const int line = LineOf(path);
  return WithContext(status, line > 0 ? absl::StrCat(source_, ": line ", line) : source_);
}

}  // namespace opserve
