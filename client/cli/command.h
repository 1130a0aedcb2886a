#ifndef OPSERVE_CLIENT_CLI_COMMAND_H_
#define OPSERVE_CLIENT_CLI_COMMAND_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "client/cpp/client_options.h"
#include "core/base/status.h"

// Commands as plain data, so that only main.cc compiles the parser.

namespace opserve::client {
class Client;
}  // namespace opserve::client

namespace opserve::cli {

// The options that every command takes.
struct GlobalOptions {
  std::string server = "127.0.0.1:8001";
  double timeout_seconds = 0;  // 0 for none.
  bool json = false;
  client::ClientOptions connection;
  client::Trace trace;
};

struct Option {
  // "-o,--output", or a bare word for a positional argument.
  std::string names;
  // Where the parsed value is stored. A bool is a flag. A list repeats its option, or takes all the
  // remaining positional arguments. The initial value of a number or a string is its default.
  std::variant<bool*, int*, int64_t*, double*, std::optional<double>*, std::string*,
               std::vector<std::string>*>
      target;
  std::string help;
  bool required = false;
  std::vector<std::string> choices;  // Empty for any value.
};

// Prints as it goes, and returns the exit status. An error is printed, and exits with 1.
using Action = std::function<absl::StatusOr<int>(const GlobalOptions&)>;

struct Command {
  std::string name;
  std::string help;
  std::vector<Option> options;  // Their targets live as long as `action`, which captures them.
  Action action;                // If empty, a subcommand is required.
  std::vector<Command> subcommands;
};

std::vector<Command> AllCommands();

client::Client Connect(const GlobalOptions& global);

// Writes to standard output at once.
absl::Status Print(std::string_view text);

// Makes an action that prints the text that `make_text` returns.
Action PrintResult(std::function<absl::StatusOr<std::string>(const GlobalOptions&)> make_text);

}  // namespace opserve::cli

#endif  // OPSERVE_CLIENT_CLI_COMMAND_H_
