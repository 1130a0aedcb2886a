// A module that puts the fault point "disk-write" into the middle of each of SQLite's writes, so
// that one which fails, or during which the server is killed, is torn.

#include <sqlite3.h>
#include <unistd.h>

#include <cerrno>

#include "core/base/fault_points.h"
#include "core/kernel/module.h"

namespace opserve::testing {
namespace {

ssize_t Write(int file, const void* bytes, size_t count, off_t offset) {
  if (pwrite(file, bytes, count / 2, offset) < 0) return -1;
  if (!FaultPoint("disk-write")) return pwrite(file, bytes, count, offset);
  errno = ENOSPC;
  return -1;
}

absl::Status Load(Platform& /*platform*/, const std::string& /*options*/) {
  sqlite3_vfs* const system = sqlite3_vfs_find(nullptr);
  for (const char* name : {"pwrite64", "pwrite"}) {
    if (system->xGetSystemCall(system, name) == nullptr) continue;
    system->xSetSystemCall(system, name, reinterpret_cast<sqlite3_syscall_ptr>(Write));
    return absl::OkStatus();
  }
  return Unimplemented("this SQLite does not write with pwrite");
}

}  // namespace
}  // namespace opserve::testing

extern "C" __attribute__((visibility("default")))
const opserve::BackendModule opserve_backend_module = {opserve::ModuleInterfaceVersion,
                                                       opserve::testing::Load};
