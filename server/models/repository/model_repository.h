#ifndef OPSERVE_SERVER_MODELS_REPOSITORY_MODEL_REPOSITORY_H_
#define OPSERVE_SERVER_MODELS_REPOSITORY_MODEL_REPOSITORY_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/status.h"

namespace opserve {

class Engine;
class ModelTable;
class Platform;
struct RunControl;

// Keeps a table of models in step with a folder of NAME/VERSION/ folders. Thread-safe.
class ModelRepository {
 public:
  enum class State : uint8_t { kReady, kLoading, kUnavailable };

  struct Entry {
    std::string name;
    std::optional<int64_t> version;
    State state;
    std::string reason;  // Why it is unavailable, or why its folder's latest contents did not load.
  };

  // A model or version that failed in the latest attempt to load it.
  struct Failure {
    std::string name;
    std::optional<int64_t> version;
    std::string reason;
  };

  // A subscription, which ends with its last copy.
  using Watch = std::shared_ptr<void>;

  // An empty `root` holds no models. Without `strict_readiness`, the repository is always ready.
  ModelRepository(std::string root, bool strict_readiness, const Platform& platform, Engine& engine,
                  ModelTable& models);
  ~ModelRepository();

  // Loads and warms every model. One that does not load is logged and is among the Failures, and
  // its requests get its error. Only an unreadable root, or a cancellation, is an error here.
  // With `only`, it loads just those models, and a name without a folder is an error too.
  absl::Status LoadAll(RunControl& control,
                       const std::optional<std::vector<std::string>>& only = std::nullopt);

  // From now on, Load and Unload return this error. Call it before the server takes calls.
  void RefuseChanges(absl::Status reason);

  // From now on, a thread follows changes in the folder. 0 seconds is never.
  void PollEvery(double seconds);

  // Loads what has changed of one model. `config_json`, unless empty, stands for its config.pbtxt.
  absl::Status Load(const std::string& name, const std::string& config_json, RunControl& control);
  absl::Status Unload(const std::string& name, RunControl& control);

  // The folder's models, and those that clients have loaded by name.
  std::vector<Entry> Index() const;
  std::vector<Failure> Failures() const;

  // Refuses a client's load under the name of a folder, even if that model is not serving.
  absl::Status CheckNameIsFree(const std::string& name, RunControl& control);

  // False while a model has failed to start serving, until it loads or is unloaded.
  bool ready() const;
  // Calls `report` with ready(), at once and whenever that changes. There is one watch at a time.
  [[nodiscard]] Watch WatchReadiness(std::function<void(bool)> report);

 private:
  class Impl;
  const std::unique_ptr<Impl> impl_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_REPOSITORY_MODEL_REPOSITORY_H_
