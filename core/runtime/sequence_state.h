#ifndef OPSERVE_CORE_RUNTIME_SEQUENCE_STATE_H_
#define OPSERVE_CORE_RUNTIME_SEQUENCE_STATE_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/compiler/model_variant.h"
#include "core/runtime/engine.h"

namespace opserve {

// The inputs that a model keeps from one call to the next. One thread at a time may use it.
class SequenceState {
 public:
  using Links = std::vector<std::pair<std::string, std::string>>;
  // Runs a variant of the model, as Engine::Run does.
  using Runner = absl::FunctionRef<absl::StatusOr<RunResult>(
      const Model& variant, const NamedTensors& feeds, const RunOptions& options)>;

  // `links` pairs inputs with the outputs that feed them next. `initial` has the first value of
  // each of those inputs, and any inputs that never change.
  static absl::StatusOr<SequenceState> Create(const Platform& platform, const Model& model,
                                              const Links& links, NamedTensors initial);

  // Runs one step of the same model, and returns the outputs in `fetch`. The state changes only if
  // it succeeds.
  absl::StatusOr<RunResult> Step(Engine& engine, const Model& model, NamedTensors feeds,
                                 const Strings& fetch, RunOptions options, Runner run);

  // Whether an output feeds an input.
  bool IsFedBack(const std::string& output) const;

  // The memory that the values take, on the host or on a device.
  size_t bytes() const;

 private:
  SequenceState() = default;

  VariantSpec spec_;     // Its `fetch` is that of the latest step.
  NamedTensors values_;  // Those of the links in order, and then the constant ones.
  std::shared_ptr<const Model> variant_;  // For `spec_`, or null.
  std::string device_;                    // Where the first step ran.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_SEQUENCE_STATE_H_
