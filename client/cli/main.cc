#include <CLI/CLI.hpp>
#include <iostream>
#include <map>
#include <type_traits>

#include "absl/strings/str_join.h"
#include "client/cli/command.h"
#include "client/cli/local_server.h"
#include "client/cli/terminal.h"
#include "core/base/exceptions.h"
#include "core/base/suggest.h"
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

// The parser's own words for a type, such as TEXT, say little.
void SimplifyHelp(CLI::App& app) {
  for (CLI::Option* const option : app.get_options()) {
    if (option->get_expected_min() == 0) continue;
    const std::string& given = option->get_default_str();
    const char* const plain = option->get_positional() ? " " : "VALUE";
    const std::string& variable = option->get_envname();
    option->option_text(
        absl::StrCat(given.empty() ? plain : absl::StrCat("[", given, "]"),
                     variable.empty() ? "" : absl::StrCat(" (Env:", variable, ")")));
  }
}

std::string ExampleOf(const std::string& command) {
  const std::map<std::string, std::string> examples = {
      {"opserve", "run --local model.onnx -i x=image.npy -o outputs.npz"},
      {"run", "run model.onnx -i x=image.npy -o outputs.npz"},
      {"load", "load model.onnx --name classifier"},
      {"tune", "tune classifier --max-error 0.01 --sample a.npz --sample b.npz"},
      {"inspect", "inspect model.onnx"},
      {"unload", "unload classifier"},
      {"models", "models --json"},
      {"ops", "ops conv2d"},
      {"devices", "devices"},
      {"ban", "ban 'onednn/*' --family matmul --reason 'slow on this host'"},
      {"pin", "pin 'simd/winograd*' --reason 'a trial'"},
      {"rules", "rules remove 1f0c2a9e77b4"},
      {"explain", "explain classifier"},
      {"cache", "cache export tuned.jsonl"},
      {"bench", "bench 'matmul_v2 X=float32[64,256] Y=const:float32[256,256]'"},
      {"profile", "profile classifier --shape 1,3,224,224"},
      {"health", "health --server 127.0.0.1:8001"}};
  const auto found = examples.find(command);
  return found == examples.end() ? "" : "Example:\n  opserve " + found->second;
}

// Names the word that should have been a command, if there is one.
std::string DescribeMistake(const CLI::App& root, const CLI::ParseError& error) {
  const CLI::App* app = &root;
  while (!app->get_subcommands().empty()) app = app->get_subcommands().front();
  std::vector<std::string> known;
  for (const CLI::App* const command : app->get_subcommands([](const CLI::App*) { return true; }))
    known.push_back(command->get_name());
  const std::vector<std::string> rest = root.remaining(/*recurse=*/true);
  if (known.empty() || (!rest.empty() && rest.front().starts_with('-'))) return error.what();
  if (!rest.empty())
    return absl::StrCat("there is no command ", Quote(rest.front()), Suggest(rest.front(), known));
  return error.get_name() == "RequiredError"
             ? "a subcommand is required: " + absl::StrJoin(known, ", ")
             : error.what();
}

void Define(CLI::App& parent, const Command& command, const Action*& chosen) {
  CLI::App& app = *parent.add_subcommand(command.name, command.help);
  for (const Option& option : command.options) Define(app, option);
  for (const Command& subcommand : command.subcommands) Define(app, subcommand, chosen);
  SimplifyHelp(app);
  app.footer(ExampleOf(command.name));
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
  app.set_version_flag("--version", absl::StrCat("opserve ", Version()));
  app.require_subcommand(1)->fallthrough();
  app.add_option("-s,--server", global.server, "HOST:PORT or unix:PATH, or several with commas")
      ->envname("OPSERVE_SERVER")
      ->capture_default_str();
  app.add_option("--timeout", global.timeout_seconds, "The deadline of each call, in seconds")
      ->check(CLI::Range(0.0, 1e7));
  app.add_flag("--json", global.json, "Print JSON");
  bool local = false;
  app.add_flag("--local", local, "Start a private server for this one command");
  DefineConnection(app, global);
  SimplifyHelp(app);
  app.footer(ExampleOf("opserve"));
  const std::vector<Command> commands = AllCommands();
  const Action* chosen = nullptr;
  for (const Command& command : commands) Define(app, command, chosen);
  std::vector<std::string> words(argv + 1, argv + argc);
  if (!words.empty() && words.front() == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  std::ranges::reverse(words);  // The parser takes them from the back.
  try {
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    std::cerr << DescribeMistake(app, error) << "\nRun with --help for more information.\n";
    return 2;
  }
  std::unique_ptr<LocalServer> server;
  if (local) {
    ABSL_ASSIGN_OR_RETURN(server, LocalServer::Start());
    global.server = server->address();
    global.connection = {.tls = false, .retry_time = std::chrono::seconds(2)};
  }
  return chosen == nullptr ? 2 : (*chosen)(global);
}

}  // namespace
}  // namespace opserve::cli

int main(int argc, char** argv) {
  const absl::StatusOr<int> exit_code =
      opserve::CatchExceptions([&] { return opserve::cli::Main(argc, argv); });
  if (const absl::Status& status = exit_code.status(); !status.ok()) {
    std::cerr << opserve::cli::Red("opserve:") << " " << status.code() << ": " << status.message()
              << "\n";
  }
  return exit_code.value_or(1);
}
