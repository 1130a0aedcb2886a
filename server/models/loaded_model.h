#ifndef OPSERVE_SERVER_MODELS_LOADED_MODEL_H_
#define OPSERVE_SERVER_MODELS_LOADED_MODEL_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "core/compiler/model.h"
#include "core/runtime/request.h"
#include "server/scheduling/batching_options.h"
#include "server/models/run_record.h"

namespace opserve {

class Batcher;

namespace kserve {
struct ModelConfig;
}  // namespace kserve

// When a load was last used. Calls share it, so one that has several owners is in use.
using LastUse = std::shared_ptr<std::chrono::steady_clock::time_point>;

// A model with the settings of one load.
struct LoadedModel {
  std::shared_ptr<const Model> model;
  std::string name;  // May be empty.
  RunOptions defaults;
  std::optional<int64_t> version;  // In the model repository.
  BatchingOptions batching;
  // What may be fed and fetched. Null for a load without a name, which is open.
  std::shared_ptr<const kserve::ModelConfig> config;
  std::shared_ptr<RunObserver> observer;  // May be null.
  std::shared_ptr<Batcher> scheduler;       // Set by the table, if `batching` is on.
  LastUse last_use;                       // Set by the table, for a call by handle.
  bool one_shot = false;                  // It came with the request, unloaded.
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_LOADED_MODEL_H_
