#include "server/models/config/sequence_config.h"

#include <algorithm>
#include <fstream>

#include "core/base/suggest.h"
#include "core/compiler/model_variant.h"
#include "server/models/config/datatypes.h"
#include "server/models/config/tensor_spec.h"

namespace opserve {
namespace {

namespace fs = std::filesystem;

using Settings = inference::ModelSequenceBatching;

absl::StatusOr<TensorType> InitialType(const Settings::State& setting, bool batched) {
  const Shape pattern(setting.dims().begin(), setting.dims().end());
  TensorType type{.shape = pattern};
  ABSL_ASSIGN_OR_RETURN(type.dtype, FromConfigType(setting.data_type()));
  if (setting.initial_state_size() > 1) return InvalidArgument("it has several initial_state");
  std::ranges::replace(type.shape, -1, 1);
  for (const Settings::InitialState& initial : setting.initial_state()) {
    type.shape.assign(initial.dims().begin(), initial.dims().end());
    if (initial.data_type() != setting.data_type() || !MatchesShape(type.shape, pattern)) {
      return InvalidArgument("its initial_state is ", DataType_Name(initial.data_type()),
                             ToString(type.shape), ", but it is ",
                             DataType_Name(setting.data_type()), ToString(pattern));
    }
  }
  if (batched) type.shape.insert(type.shape.begin(), 1);
  ABSL_RETURN_IF_ERROR(Validate(type));
  return type;
}

absl::Status ReadInitialState(const fs::path& folder, const std::string& name,
                              const Tensor& tensor) {
  ABSL_ASSIGN_OR_RETURN(const fs::path path,
                        PathInside(folder / "initial_state", name, "data_file"));
  const size_t bytes = tensor.type().bytes();
  std::error_code error;
  if (fs::file_size(path, error) == bytes &&
      std::ifstream(path, std::ios::binary)
          .read(tensor.as<char>(), static_cast<std::streamsize>(bytes))) {
    return absl::OkStatus();
  }
  return InvalidArgument(Quote(path.string()), " must be a readable file of ", bytes,
                         " bytes, which is the size of ", ToString(tensor.type()));
}

}  // namespace

absl::StatusOr<SequenceConfig> SequenceConfig::Read(const ConfigFile& file, const Model& model,
                                                    const fs::path& folder,
                                                    HostAllocator& allocator) {
  const Settings& settings = file.settings.sequence_batching();
  const bool batched = file.settings.max_batch_size() > 0;
  SequenceConfig config;
  for (int i = 0; i < settings.control_input_size(); ++i) {
    const Settings::ControlInput& control = settings.control_input(i);
    ABSL_RETURN_IF_ERROR(
        file.locations.WithLocation(absl::StrCat("sequence_batching.control_input.", i, ".name"),
                                    WithContext(config.AddControl(control, model, batched),
                                                "control_input " + Quote(control.name()))));
  }
  for (int i = 0; i < settings.state_size(); ++i) {
    const Settings::State& state = settings.state(i);
    ABSL_RETURN_IF_ERROR(file.locations.WithLocation(
        absl::StrCat("sequence_batching.state.", i, ".input_name"),
        WithContext(config.AddState(state, model, batched, folder, allocator),
                    "state " + Quote(state.input_name()))));
  }
  return config;
}

absl::Status SequenceConfig::CheckInput(const Model& model, const std::string& input,
                                        DType dtype) const {
  const Graph& graph = model.graph();
  Strings known;
  for (const ValueId id : graph.inputs) known.push_back(graph.values[id].name);
  if (std::ranges::count(known, input) == 0) {
    return InvalidArgument("it is not an input of the model", Suggest(input, known));
  }
  if (Supplies(input)) return InvalidArgument("it is listed twice");
  const std::optional<TensorType>& declared = graph.values[model.FindSource(input)].declared;
  if (!declared || declared->dtype == dtype) return absl::OkStatus();
  return InvalidArgument("it is TYPE_", Datatype(dtype), ", but the model takes TYPE_",
                         Datatype(declared->dtype));
}

absl::Status SequenceConfig::AddControl(const Settings::ControlInput& setting, const Model& model,
                                        bool batched) {
  if (setting.control_size() != 1) {
    return InvalidArgument("it has ", setting.control_size(), " controls, but needs one");
  }
  const Settings::Control& given = setting.control(0);
  Control control{setting.name(), given.kind(), {.shape = Shape(batched ? 2 : 1, 1)}};
  const auto take = [&](const auto& values, DType dtype) {
    if (!values.empty()) control.type.dtype = dtype;
    control.false_true.insert(control.false_true.end(), values.begin(), values.end());
  };
  take(given.int32_false_true(), DType::kInt32);
  take(given.fp32_false_true(), DType::kFloat32);
  take(given.bool_false_true(), DType::kBool);
  if (given.kind() == Settings::Control::CONTROL_SEQUENCE_CORRID) {
    ABSL_ASSIGN_OR_RETURN(control.type.dtype, FromConfigType(given.data_type()));
    if (IsFloat(control.type.dtype) || SizeOf(control.type.dtype) < sizeof(int32_t)) {
      return InvalidArgument("its data_type is ", DataType_Name(given.data_type()),
                             ", but an id needs an integer of 32 or 64 bits");
    }
  } else if (control.false_true.size() != 2) {
    return InvalidArgument(
        "it needs two values, in one of int32_false_true, fp32_false_true and bool_false_true");
  }
  ABSL_RETURN_IF_ERROR(CheckInput(model, control.input, control.type.dtype));
  if (const auto& declared = model.graph().values[model.FindSource(control.input)].declared) {
    control.type.shape = Shape(declared->rank(), 1);
  }
  controls_.push_back(std::move(control));
  return absl::OkStatus();
}

absl::Status SequenceConfig::AddState(const Settings::State& setting, const Model& model,
                                      bool batched, const fs::path& folder,
                                      HostAllocator& allocator) {
  ABSL_ASSIGN_OR_RETURN(const TensorType type, InitialType(setting, batched));
  ABSL_RETURN_IF_ERROR(CheckInput(model, setting.input_name(), type.dtype));
  ABSL_RETURN_IF_ERROR(FindOutput(model.graph(), setting.output_name()).status());
  ABSL_ASSIGN_OR_RETURN(const Tensor value, Tensor::Allocate(type, allocator, "an initial state"));
  std::fill_n(value.data(), type.bytes(), std::byte{0});
  for (const Settings::InitialState& initial : setting.initial_state()) {
    if (!initial.has_data_file()) continue;
    ABSL_RETURN_IF_ERROR(ReadInitialState(folder, initial.data_file(), value));
  }
  links_.emplace_back(setting.input_name(), setting.output_name());
  initial_.emplace_back(setting.input_name(), value);
  return absl::OkStatus();
}

bool SequenceConfig::Supplies(const std::string& input) const {
  return std::ranges::count(initial_, input, &NamedTensors::value_type::first) > 0 ||
         std::ranges::count(controls_, input, &Control::input) > 0;
}

bool SequenceConfig::FeedsBack(const std::string& output) const {
  return std::ranges::any_of(links_, [&](const auto& link) { return link.second == output; });
}

absl::StatusOr<NamedTensors> SequenceConfig::ControlsAt(const Position& position,
                                                        HostAllocator& allocator) const {
  NamedTensors feeds;
  for (const auto& [input, kind, type, false_true] : controls_) {
    ABSL_ASSIGN_OR_RETURN(const Tensor value, Tensor::Allocate(type, allocator, "a control input"));
    feeds.emplace_back(input, value);
    if (kind != Settings::Control::CONTROL_SEQUENCE_CORRID) {
      const bool set = kind == Settings::Control::CONTROL_SEQUENCE_START ? position.start
                       : kind == Settings::Control::CONTROL_SEQUENCE_END ? position.end
                                                                         : true;
      StoreFloat(type.dtype, value.data(), 0, false_true[set ? 1 : 0]);
    } else if (position.id != 0) {
      StoreInt(type.dtype, value.data(), 0, static_cast<int64_t>(position.id));
    } else {
      return InvalidArgument("sequence_id must be a number, because the model's input ",
                             Quote(input), " takes it");
    }
  }
  return feeds;
}

}  // namespace opserve
