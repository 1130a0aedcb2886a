#include <CLI/CLI.hpp>
#include <iostream>
#include <type_traits>

#include "client/cli/command.h"
#include "core/base/exceptions.h"
#include "core/base/version.h"

namespace opserve::cli {
namespace {

void Define(CLI::App& app, const Option& option) {
  const auto add = [&]<typename T>(T* target) {
    if constexpr (std::is_same_v<T, bool>) {
      return app.add_flag(option.names, *target, option.help);
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      return app.add_option(option.names, *target, option.help)
          ->allow_extra_args(!option.names.starts_with('-'));
    } else {
      CLI::Option* const added = app.add_option(option.names, *target, option.help);
      return *target == T() ? added : added->capture_default_str();
    }
  };
  CLI::Option* const added = std::visit(add, option.target)->required(option.required);
  if (!option.choices.empty()) added->check(CLI::IsMember(option.choices));
}

void Define(CLI::App& parent, const Command& command, const Action*& chosen) {
  CLI::App& app = *parent.add_subcommand(command.name, command.help);
  for (const Option& option : command.options) Define(app, option);
  for (const Command& subcommand : command.subcommands) Define(app, subcommand, chosen);
  app.require_subcommand(command.action ? 0 : 1, 1);
  // A subcommand's callback runs before its parent's.
  app.callback([&chosen, &command] {
    if (chosen == nullptr) chosen = &command.action;
  });
}

// The client reads the OPSERVE_CLIENT_* variables itself.
void DefineConnection(CLI::App& app, GlobalOptions& global) {
  client::ClientOptions& options = global.connection;
  app.add_option("--token", options.token,
                 "A bearer token, which others may see in the process list");
  app.add_option(
      "--token-file", options.token_file,
      "A file that holds it; or set OPSERVE_CLIENT_TOKEN_FILE, and so for the next five");
  app.add_flag_callback(
      "--tls", [&] { options.tls = true; }, "Use TLS, as any of the next three files does");
  app.add_option("--ca-file", options.ca_file, "The authorities to trust");
  app.add_option("--cert-file", options.cert_file, "The certificate to show, for mutual TLS");
  app.add_option("--key-file", options.key_file, "The key of that certificate");
  app.add_option("--server-name", options.server_name,
                 "The name that the server's certificate has");
  app.add_option_function<double>(
         "--retry-seconds",
         [&](double seconds) { options.retry_time = std::chrono::duration<double>(seconds); },
         "How long a call waits while no server answers: 10 with replicas, else 0")
      ->check(CLI::Range(0.0, 1e7));
  app.add_option("--traceparent", global.trace.traceparent,
                 "A W3C trace context, for the server's logs")
      ->envname("OPSERVE_CLIENT_TRACEPARENT");
  app.add_option("--request-id", global.trace.request_id, "An id for the server's logs")
      ->envname("OPSERVE_CLIENT_REQUEST_ID");
}

absl::StatusOr<int> Main(int argc, char** argv) {
  GlobalOptions global;
  CLI::App app("Runs operators and models on an opserve server.", "opserve");
  app.set_version_flag("--version", std::string(Version()));
  app.require_subcommand(1)->fallthrough();
  app.add_option("-s,--server", global.server, "HOST:PORT or unix:PATH, or several with commas")
      ->envname("OPSERVE_SERVER")
      ->capture_default_str();
  app.add_option("--timeout", global.timeout_seconds, "The deadline of each call, in seconds")
      ->check(CLI::Range(0.0, 1e7));
  app.add_flag("--json", global.json, "Print JSON");
  DefineConnection(app, global);
  const std::vector<Command> commands = AllCommands();
  const Action* chosen = nullptr;
  for (const Command& command : commands) Define(app, command, chosen);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return chosen == nullptr ? 2 : (*chosen)(global);
}

}  // namespace
}  // namespace opserve::cli

int main(int argc, char** argv) {
  const absl::StatusOr<int> exit_code =
      opserve::CatchExceptions([&] { return opserve::cli::Main(argc, argv); });
  if (const absl::Status& status = exit_code.status(); !status.ok()) {
    std::cerr << "opserve: " << status.code() << ": " << status.message() << "\n";
  }
  return exit_code.value_or(1);
}
