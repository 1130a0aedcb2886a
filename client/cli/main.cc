#include <CLI/CLI.hpp>
#include <iostream>

#include "client/cli/commands.h"
#include "core/base/exceptions.h"
#include "core/base/version.h"

namespace opserve::cli {
namespace {

using Command = absl::StatusOr<std::string> (*)(const Arguments&);

void AddSourceOptions(CLI::App& command, Arguments& arguments, const std::string& target_help) {
  command.add_option("model", arguments.target, target_help)->required();
  command
      .add_option("-c,--constants", arguments.constants,
                  "A graph's weights: FILE.npz or NAME=FILE.npy")
      ->allow_extra_args(false);
  command.add_option("-f,--fetch", arguments.fetch, "An output, in place of the model's own")
      ->allow_extra_args(false);
  command.add_option("--device", arguments.device, "auto, cpu, gpu, gpu:1 and so on");
  command.add_option("--backend", arguments.backend, "Use this backend where it has a kernel");
}

void AddFeedOptions(CLI::App& command, Arguments& arguments) {
  AddSourceOptions(command, arguments,
                   "A loaded model's name or handle, a model's file or folder, or a graph file");
  command
      .add_option("-i,--input", arguments.inputs,
                  "NAME=FILE.npy, FILE.npz, or FILE.npy for a sole input")
      ->allow_extra_args(false);
}

void Define(CLI::App& app, Arguments& arguments, Command& chosen) {
  app.set_version_flag("--version", std::string(Version()));
  app.require_subcommand(1)->fallthrough();
  app.add_option("-s,--server", arguments.server, "HOST:PORT or unix:PATH")
      ->envname("OPSERVE_SERVER")
      ->capture_default_str();
  app.add_option("--timeout", arguments.timeout_seconds, "The deadline of each call, in seconds")
      ->check(CLI::Range(0.0, 1e7));
  app.add_flag("--json", arguments.json, "Print JSON");
  const auto add = [&](CLI::App& parent, const std::string& name, const std::string& help,
                       Command command) -> CLI::App& {
    return *parent.add_subcommand(name, help)->callback([&chosen, command] { chosen = command; });
  };

  CLI::App& run = add(app, "run", "Run a model or a graph", Run);
  AddFeedOptions(run, arguments);
  run.add_option("-o,--output", arguments.output, "Write the outputs to a .npy or .npz file");
  run.add_flag("--reference", arguments.reference, "Use only the slow reference kernels");
  run.add_flag("--profile", arguments.profile, "Time each step");

  CLI::App& load = add(app, "load", "Make a model or a graph resident", Load);
  AddSourceOptions(load, arguments, "A model's file or folder, or a graph in .json or .txtpb");
  load.add_option("-n,--name", arguments.name, "The name to run it by");

  AddFeedOptions(add(app, "tune", "Tune a model for the shapes of these inputs", Tune), arguments);
  add(app, "inspect", "Show a model's inputs, outputs and ops, and whether it loads", Inspect)
      .add_option("model", arguments.target, "Its file or folder")
      ->required();
  add(app, "unload", "Drop a loaded model", Unload)
      .add_option("model", arguments.target, "Its name or handle")
      ->required();
  add(app, "models", "List the loaded models", Models);
  add(app, "ops", "List the ops, or describe one", Ops)
      .add_option("op", arguments.target, "Its name");
  add(app, "devices", "List the server's devices", Devices);
  CLI::App& cache = *app.add_subcommand("cache", "The autotune cache")->require_subcommand(1);
  add(cache, "stats", "Show its size, hits and misses", CacheStats);
}

absl::StatusOr<int> Main(int argc, char** argv, Arguments& arguments) {
  CLI::App app("Runs operators and models on an opserve server.", "opserve");
  Command command = nullptr;
  Define(app, arguments, command);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  ABSL_ASSIGN_OR_RETURN(const std::string text, command(arguments));
  std::cout << text << std::flush;
  return std::cout ? 0 : 1;
}

}  // namespace
}  // namespace opserve::cli

int main(int argc, char** argv) {
  opserve::cli::Arguments arguments;
  const absl::StatusOr<int> exit_code =
      opserve::CatchExceptions([&] { return opserve::cli::Main(argc, argv, arguments); });
  if (!exit_code.ok()) std::cerr << "opserve: " << exit_code.status() << "\n";
  return exit_code.value_or(1);
}
