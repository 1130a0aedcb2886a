#include "core/graph/bookkeeping.h"

#include <algorithm>
#include <array>

namespace opserve {
namespace {

constexpr auto kNames = std::to_array<std::string_view>({
    "exhaustive_search", "force_cpu",     "force_fp32_output", "head_number",   "is_test",
    "mkldnn_data_type",  "name",          "onednn_data_type",  "op_callstack",  "op_device",
    "op_namescope",      "op_role",       "op_role_var",       "out_threshold", "place_type",
    "skip_quant",        "stop_gradient", "struct_name",       "use_addto",     "use_cudnn",
    "use_gpudnn",        "use_mkldnn",    "use_onednn",        "use_quantizer", "with_quant_attr",
    "workspace_size_MB", "x_data_format", "y_data_format",
});

bool IsFusionSetting(std::string_view name) {
  return name.starts_with("fuse_") || name.starts_with("fused_");
}

}  // namespace

bool IsBookkeeping(std::string_view name) {
  return IsFusionSetting(name) || name.starts_with("Scale_") ||
         std::ranges::find(kNames, name) != kNames.end();
}

bool SwitchesOnFusion(std::string_view name, const Attribute& value) {
  if (!IsFusionSetting(name)) return false;
  if (const auto* flag = std::get_if<bool>(&value)) return *flag;
  if (const auto* text = std::get_if<std::string>(&value)) return !text->empty();
  if (const auto* list = std::get_if<Ints>(&value)) return !list->empty();
  // Other numbers are parameters of a fusion that another attribute switches on.
  return name == "fused_output_scale" && Coerce(value, AttrType::kFloat) != Attribute(1.0);
}

}  // namespace opserve
