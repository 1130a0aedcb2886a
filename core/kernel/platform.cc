#include "core/kernel/platform.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "core/base/suggest.h"

namespace opserve {
namespace {

bool Runs(const Device& device, Backend backend) {
  return std::ranges::count(device.info().backends, backend) > 0;
}

}  // namespace

absl::Status Platform::AddDevice(std::unique_ptr<Device> device) {
  const DeviceInfo& info = device->info();
  if (info.is_host() != devices_.empty()) {
    return InvalidArgument("the CPU must be the first device, and the only one of its kind");
  }
  if (FindByName(info.name()).ok()) {
    return absl::AlreadyExistsError("device " + Quote(info.name()) + " is registered twice");
  }
  devices_.push_back(std::move(device));
  return absl::OkStatus();
}

absl::StatusOr<Device*> Platform::FindByName(std::string_view name) const {
  const size_t colon = name.find(':');
  const std::string kind = absl::AsciiStrToLower(name.substr(0, colon));
  int index = 0;
  const bool well_formed =
      colon == name.npos || (absl::SimpleAtoi(name.substr(colon + 1), &index) && index >= 0);
  Strings present;
  Strings kinds = {"auto", "gpu", "xpu"};
  for (const std::unique_ptr<Device>& device : devices_) {
    const DeviceInfo& info = device->info();
    if (well_formed && info.kind == kind && info.index == index) return device.get();
    present.push_back(info.name());
    if (std::ranges::count(kinds, info.kind) == 0) kinds.push_back(info.kind);
  }
  if (!well_formed || kind == "auto" || std::ranges::count(kinds, kind) == 0) {
    return NotFound("unknown device ", Quote(name), Suggest(name, kinds));
  }
  const auto absence = absence_reasons_.find(kind);
  return FailedPrecondition("this server has no device ", Quote(name), "; it has ",
                            QuoteAll(present),
                            absence == absence_reasons_.end() ? "" : ". " + absence->second);
}

absl::StatusOr<Device*> Platform::FindDevice(std::string_view name, Backend backend) const {
  const bool any_backend = backend == Backend::kUndefined;
  ABSL_ASSIGN_OR_RETURN(const std::string backend_name, backends_.Name(backend));
  if (name.empty() || absl::AsciiStrToLower(name) == "auto") {
    for (const std::unique_ptr<Device>& device : devices_) {
      if (any_backend ? device->info().kind == "gpu" : Runs(*device, backend)) return device.get();
    }
    if (any_backend) return &host();
    const auto absence = absence_reasons_.find("gpu");
    const bool explained = absence != absence_reasons_.end() &&
                           (backend == Backend::kGpu || backend == Backend::kGpuDnn);
    return FailedPrecondition("this server has no device for backend ", backend_name,
                              explained ? ". " + absence->second : "");
  }
  ABSL_ASSIGN_OR_RETURN(Device* const device, FindByName(name));
  if (!any_backend && !Runs(*device, backend)) {
    return FailedPrecondition("device ", device->info().name(), " has no backend ", backend_name);
  }
  return device;
}

}  // namespace opserve
