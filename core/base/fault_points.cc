#include "core/base/fault_points.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

namespace opserve {

const char* const kFaultPointFolder = std::getenv("OPSERVE_FAULT_POINTS");

bool WaitForTest(const char* point) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const int length =
      std::snprintf(address.sun_path, sizeof(address.sun_path), "%s/%s", kFaultPointFolder, point);
  if (length < 0 || static_cast<size_t>(length) >= sizeof(address.sun_path)) return false;
  const int test = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (test < 0) return false;
  ssize_t received = 0;
  if (connect(test, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0) {
    char reply = 0;
    do {
      received = read(test, &reply, 1);
    } while (received < 0 && errno == EINTR);
  }
  close(test);
  return received > 0;
}

}  // namespace opserve
