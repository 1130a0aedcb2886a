#ifndef OPSERVE_SERVER_MODELS_CONFIG_SETTING_LOCATIONS_H_
#define OPSERVE_SERVER_MODELS_CONFIG_SETTING_LOCATIONS_H_

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "core/base/status.h"

namespace opserve {

// The lines on which a configuration's settings were written, for error messages. A setting's path
// is such as "input.0.dims". Once it is filled, any thread may read it.
class SettingLocations {
 public:
  SettingLocations() = default;
  // `source` names the file or the parameter in errors.
  explicit SettingLocations(std::string source) : source_(std::move(source)) {}

  void Add(std::string path, int line) { lines_.emplace(std::move(path), line); }

  // The setting's line, else the first line of a nested setting, else its parent's. 0 if unknown.
  int LineOf(std::string_view path) const;

  // Puts the source and the setting's line before an error's message.
  absl::Status WithLocation(std::string_view path, const absl::Status& status) const;

 private:
  std::string source_ = "its configuration";
  std::map<std::string, int, std::less<>> lines_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_CONFIG_SETTING_LOCATIONS_H_
