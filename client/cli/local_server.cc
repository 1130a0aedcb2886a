#include "client/cli/local_server.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <thread>
#include <vector>

#include "client/cli/files.h"

namespace opserve::cli {
namespace {

namespace fs = std::filesystem;

// Variables that set up a shared server must not open a private one to others, or lock us out of
// it.
bool IsForSharedServer(std::string_view variable) {
  constexpr auto kStarts = std::to_array<std::string_view>(
      {"OPSERVE_CONFIG", "OPSERVE_TLS_", "OPSERVE_TOKEN_", "OPSERVE_ANONYMOUS_", "OPSERVE_MODEL_",
       "OPSERVE_LOAD_", "OPSERVE_UNREADY_"});
  return std::ranges::any_of(kStarts,
                             [&](std::string_view start) { return variable.starts_with(start); });
}

}  // namespace

absl::StatusOr<std::unique_ptr<LocalServer>> LocalServer::Start() {
  // A socket's path must be short, which that of TMPDIR may not be.
  std::string folder = "/tmp/opserve-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr)
    return FailedPrecondition("cannot make a folder in /tmp: ", std::strerror(errno));
  auto server = std::make_unique<LocalServer>();
  server->folder_ = folder;
  std::error_code error;
  const fs::path beside =
      fs::read_symlink("/proc/self/exe", error).replace_filename("opserve-server");
  std::vector<std::string> words = {fs::exists(beside, error) ? beside.string() : "opserve-server",
                                    "--listen=" + server->address(),
                                    "--metrics-listen=off",
                                    "--http-listen=off",
                                    "--health-listen=off",
                                    "--drain-seconds=0",
                                    absl::StrCat("--parent-pid=", getpid())};
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  std::vector<char*> variables;
  for (char** next = environ; *next != nullptr; ++next) {
    if (!IsForSharedServer(*next)) variables.push_back(*next);
  }
  variables.push_back(nullptr);
  const std::string log = folder + "/log";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT,
                                   S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  const int failure = posix_spawnp(&server->process_, arguments[0], &actions, nullptr,
                                   arguments.data(), variables.data());
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0)
    return FailedPrecondition("--local cannot start opserve-server: ", std::strerror(failure));
  while (!fs::is_socket(server->folder_ / "socket", error)) {
    if (waitpid(server->process_, nullptr, WNOHANG) != 0) {
      server->process_ = 0;
      return FailedPrecondition("the local server did not start: ", ReadFile(log).value_or(""));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return server;
}

LocalServer::~LocalServer() {
  if (process_ > 0) {
    kill(process_, SIGTERM);
    waitpid(process_, nullptr, 0);
  }
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

}  // namespace opserve::cli
