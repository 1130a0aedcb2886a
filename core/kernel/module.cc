#include "core/kernel/module.h"

#include <dlfcn.h>

#include <utility>

#include "absl/strings/str_split.h"
#include "core/base/exceptions.h"
#include "core/base/version.h"

namespace opserve {

const char* ModuleInterfaceVersion() {
  static const std::string version = absl::StrCat(Version(), "+", OPSERVE_INTERFACE_DIGEST);
  return version.c_str();
}

absl::Status LoadBackendModule(const std::string& spec, Platform& platform) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(spec, absl::MaxSplits('?', 1));
  const std::string context = "backend module " + Quote(parts.first);
  void* const library = dlopen(parts.first.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return FailedPrecondition(context, ": ", dlerror());
  const auto* module = static_cast<const BackendModule*>(dlsym(library, "opserve_backend_module"));
  if (module == nullptr) return InvalidArgument(context, " exports no opserve_backend_module");
  if (std::string_view(module->built_for()) != ModuleInterfaceVersion()) {
    return FailedPrecondition(context, " was built for opserve ", module->built_for(), ", not ",
                              ModuleInterfaceVersion(),
                              "; build it again against this server's installation");
  }
  return WithContext(CatchExceptions([&] { return module->load(platform, parts.second); }),
                     context);
}

}  // namespace opserve
