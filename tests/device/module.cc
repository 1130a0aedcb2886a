// The test device as a backend module. Its options name a JSON file:
//   {"kind": "gpu", "backends": ["GPU", "GPUDNN"], "memory_bytes": 1000000,
//    "prefer": {"conv2d": ["GPUDNN"]},
//    "kernels": [{"op": "conv2d", "backend": "GPU", ...the fields of Script}]}

#include "core/kernel/module.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "tests/device/scripted_provider.h"
#include "tests/device/test_device.h"

namespace opserve::testing {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Script, name, version, seconds, fault,
                                                runs_before_fault, gate, log)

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
                  .memory_bytes = config.value("memory_bytes", size_t{1} << 30)};
  if (info.kind == "gpu") platform.backends().TreatKpsAsGpu();
  ABSL_ASSIGN_OR_RETURN(info.backends,
                        BackendsOf(config.value("backends", Strings{"TEST"}), platform.backends()));
  for (const Json& kernel : config.at("kernels")) {
    ABSL_ASSIGN_OR_RETURN(const Backend backend,
                          platform.backends().Parse(kernel.value("backend", "TEST")));
    platform.kernels().Add(kernel.at("op").get<std::string>(),
                           {backend, Layout::kPlain, DType::kFloat32},
                           MakeScriptedProvider(kernel.get<Script>(), platform.kernels()));
  }
  for (const auto& [op, names] : config.value("prefer", std::map<std::string, Strings>())) {
    ABSL_ASSIGN_OR_RETURN(std::vector<Backend> order, BackendsOf(names, platform.backends()));
    platform.kernels().Prefer(op, std::move(order));
  }
  return platform.AddDevice(MakeTestDevice(std::move(info), platform.host()));
}

}  // namespace
}  // namespace opserve::testing

extern "C" __attribute__((visibility("default")))
const opserve::BackendModule opserve_backend_module = {opserve::ModuleInterfaceVersion,
                                                       opserve::testing::Load};
