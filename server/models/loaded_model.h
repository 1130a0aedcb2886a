#ifndef OPSERVE_SERVER_MODELS_LOADED_MODEL_H_
#define OPSERVE_SERVER_MODELS_LOADED_MODEL_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "core/runtime/engine.h"
#include "server/models/run_record.h"

namespace opserve {

struct ModelConfig;
struct ModelSummary;

// The time at which a load was last used. Each running call holds a copy of the pointer, so a use
// count above one means that the load is in use.
using LastUse = std::shared_ptr<std::chrono::steady_clock::time_point>;

// A model with the settings of one load. Each call gets its own copy from the ModelTable.
struct LoadedModel {
  std::shared_ptr<const Model> model;
  std::string name;  // May be empty.
  RunOptions defaults;
  std::optional<int64_t> version;  // In the model repository.
  BatchingOptions batching;
  // The declared inputs and outputs. Null for a load without a name, which has no restrictions.
  std::shared_ptr<const ModelConfig> config;
  std::shared_ptr<RunObserver> observer;  // May be null.
  LastUse last_use;                       // Set by the table, for a call by handle.
  // The graph came with its request, so its shapes are not recorded for a warm start.
  bool is_one_shot = false;
  std::shared_ptr<const ModelSummary> summary;  // Of its file. Null for OpDescs.
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_LOADED_MODEL_H_
