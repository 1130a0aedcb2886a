#ifndef OPSERVE_SERVER_MODELS_CONFIG_SEQUENCE_CONFIG_H_
#define OPSERVE_SERVER_MODELS_CONFIG_SEQUENCE_CONFIG_H_

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "core/compiler/model.h"
#include "server/models/config/config_file.h"

namespace opserve {

// A model's `sequence_batching`, checked against its graph. Any thread may read it.
class SequenceConfig {
 public:
  // Where a request stands in its sequence.
  struct Position {
    bool start = false;
    bool end = false;
    uint64_t id = 0;  // 0 if the sequence has a text for its id.
  };

  // Files of initial state are relative to `folder`.
  static absl::StatusOr<SequenceConfig> Read(const ConfigFile& file, const Model& model,
                                             const std::filesystem::path& folder,
                                             HostAllocator& allocator);

  // Each input that is state, with the output that feeds it.
  const std::vector<std::pair<std::string, std::string>>& links() const { return links_; }
  const NamedTensors& initial() const { return initial_; }

  // Whether the server gives this input its value.
  bool Supplies(const std::string& input) const;
  bool FeedsBack(const std::string& output) const;

  absl::StatusOr<NamedTensors> ControlsAt(const Position& position, HostAllocator& allocator) const;

 private:
  using Settings = inference::ModelSequenceBatching;

  struct Control {
    std::string input;
    Settings::Control::Kind kind;
    TensorType type;
    std::vector<double> false_true;
  };

  absl::Status CheckInput(const Model& model, const std::string& input, DType dtype) const;
  absl::Status AddControl(const Settings::ControlInput& setting, const Model& model, bool batched);
  absl::Status AddState(const Settings::State& setting, const Model& model, bool batched,
                        const std::filesystem::path& folder, HostAllocator& allocator);

  std::vector<std::pair<std::string, std::string>> links_;
  NamedTensors initial_;
  std::vector<Control> controls_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_CONFIG_SEQUENCE_CONFIG_H_
