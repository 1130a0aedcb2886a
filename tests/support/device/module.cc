// The test device as a backend module. Its options name a JSON file:
//   {"kind": "gpu", "backends": ["GPU", "GPUDNN"], "memory_bytes": 1000000,
//    "count": 2, "reduces_precision": true, "check_problems": ["relu X=$T[5]"],
//    ...the fields of DeviceScript,
//    "prefer": {"conv2d": ["GPUDNN"]},
//    "kernels": [{"op": "conv2d", "backend": "GPU", "dtypes": ["float32"],
//                 ...the fields of Script}]}

#include "core/kernel/module.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "tests/support/device/scripted_provider.h"
#include "tests/support/device/test_device.h"

namespace opserve::testing {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Script, name, version, seconds, fault,
                                                runs_before_fault, gate, log, layouts, fuses,
                                                deterministic, compiles, sleeps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(DeviceScript, recording, trace, ledger, streams)

namespace {

using Json = nlohmann::json;

// Registers the names that are not built in.
absl::StatusOr<std::vector<Backend>> BackendsOf(const Strings& names, BackendNames& known) {
  std::vector<Backend> backends;
  for (const std::string& name : names) {
    ABSL_ASSIGN_OR_RETURN(backends.emplace_back(),
                          known.Parse(name).ok() ? known.Parse(name) : known.Register(name));
  }
  return backends;
}

absl::Status Load(Platform& platform, const std::string& options) {
  const Json config = Json::parse(std::ifstream(options));
  DeviceInfo info{.kind = config.value("kind", "test"),
                  .description = "a scripted test device",
                  .fingerprint = config.value("fingerprint", "test device"),
                  .memory_bytes = config.value("memory_bytes", size_t{1} << 30),
                  .reduces_precision = config.value("reduces_precision", false),
                  .check_problems = config.value("check_problems", Strings())};
  if (info.kind == "gpu") platform.backends().TreatKpsAsGpu();
  ABSL_ASSIGN_OR_RETURN(info.backends,
                        BackendsOf(config.value("backends", Strings{"TEST"}), platform.backends()));
  for (const Json& kernel : config.at("kernels")) {
    ABSL_ASSIGN_OR_RETURN(const Backend backend,
                          platform.backends().Parse(kernel.value("backend", "TEST")));
    const auto script = kernel.get<Script>();
    const auto provider = MakeScriptedProvider(script, platform.kernels());
    for (const std::string& name : kernel.value("dtypes", Strings{"float32"})) {
      const std::optional<DType> dtype = DTypeFromName(name);
      if (!dtype) return InvalidArgument("unknown dtype ", Quote(name));
      const auto op = kernel.at("op").get<std::string>();
      platform.kernels().Add(op, {backend, kAnyLayout, *dtype}, provider);
      // "Any" leaves this one out.
      if (std::ranges::count(script.layouts, Name(Layout::kBlocked32)) > 0) {
        platform.kernels().Add(op, {backend, Layout::kBlocked32, *dtype}, provider);
      }
    }
  }
  for (const auto& [op, names] : config.value("prefer", std::map<std::string, Strings>())) {
    ABSL_ASSIGN_OR_RETURN(std::vector<Backend> order, BackendsOf(names, platform.backends()));
    platform.kernels().Prefer(op, std::move(order));
  }
  for (; info.index < config.value("count", 1); ++info.index) {
    ABSL_RETURN_IF_ERROR(
        platform.AddDevice(MakeTestDevice(info, config.get<DeviceScript>(), platform.host())));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace opserve::testing

extern "C" __attribute__((visibility("default")))
const opserve::BackendModule opserve_backend_module = {opserve::ModuleInterfaceVersion,
                                                       opserve::testing::Load};
