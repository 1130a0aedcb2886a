#include "client/cli/bench_command.h"

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <memory>

#include "absl/strings/ascii.h"
#include "client/cli/bench_output.h"
#include "client/cli/commands.h"
#include "client/cli/files.h"
#include "client/cli/generated_feeds.h"
#include "client/cli/json_output.h"
#include "client/cpp/bench_client.h"

namespace opserve::cli {
namespace {

struct BenchArguments {
  std::vector<std::string> targets;
  ModelArguments model;
  std::vector<std::string> shapes;
  std::string mode = "correctness";
  std::vector<std::string> tactics;
  int64_t repeats = 0;
  int64_t min_repeats = 0;
  double case_seconds = 0;
  double budget_seconds = 0;
  bool csv = false;
  bool verbose = false;
};

bool IsProblemFile(const std::filesystem::path& path) {
  constexpr auto kModelSuffixes = std::to_array(
      {".json", ".onnx", ".pbtxt", ".pdiparams", ".pdmodel", ".prototxt", ".textproto", ".txtpb"});
  const std::string suffix = absl::AsciiStrToLower(path.extension().string());
  std::error_code error;
  return suffix == ".txt" ||
         (std::filesystem::exists(path, error) && !std::filesystem::is_directory(path, error) &&
          std::ranges::count(kModelSuffixes, suffix) == 0 && path.filename() != "__model__");
}

// Adds a positional argument to the request's problems, or stores it in `model`.
absl::Status AddTarget(const std::string& target, v1::BenchRequest& request, std::string& model) {
  std::error_code error;
  const size_t equals = target.find('=');
  if (target == "-" || (IsProblemFile(target) &&
                        (equals == target.npos || std::filesystem::exists(target, error)))) {
    ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(target == "-" ? "/dev/stdin" : target));
    v1::ProblemList& list = *request.add_problems();
    list.set_name(target);
    list.set_text(text);
  } else if (equals != target.npos && !std::filesystem::exists(target, error)) {
    if (target.find_first_of(" \t") > equals) {
      return InvalidArgument(Quote(target), " starts with no op; put the whole problem in quotes");
    }
    request.add_problems()->set_text(target);
  } else if (model.empty()) {
    model = target;
  } else {
    return InvalidArgument("there can be one model, not both ", Quote(model), " and ",
                           Quote(target));
  }
  return absl::OkStatus();
}

v1::BenchSettings SettingsOf(const BenchArguments& arguments) {
  v1::BenchSettings settings;
  settings.set_mode(arguments.mode);
  settings.mutable_tactics()->Add(arguments.tactics.begin(), arguments.tactics.end());
  settings.set_repeats(arguments.repeats);
  settings.set_min_repeats(arguments.min_repeats);
  settings.set_case_seconds(arguments.case_seconds);
  settings.set_budget_seconds(arguments.budget_seconds);
  return settings;
}

// Returns the exit status.
absl::StatusOr<int> RunAndPrint(const client::Client& client, const v1::BenchRequest& request,
                                const GlobalOptions& global, const BenchArguments& arguments) {
  v1::BenchReport report;
  CaseTable table(request.settings(), arguments.verbose);
  const auto print = [&](const v1::BenchCase& received) {
    v1::BenchCase& result = *report.add_cases() = received;
    if (global.server != GlobalOptions().server) {
      result.set_reproduce(absl::StrCat(result.reproduce(), " --server '", global.server, "'"));
    }
    if (global.json) return absl::OkStatus();
    if (!arguments.csv) return Print(table.Add(result));
    return Print((report.cases_size() == 1 ? CaseCsvHeader() : "") + CaseCsvLine(result));
  };
  ABSL_ASSIGN_OR_RETURN(const v1::BenchReport received, client::Bench(client, request, print));
  *report.mutable_summary() = received.summary();
  if (global.json) {
    ABSL_RETURN_IF_ERROR(Print(ToJson(report)));
  }
  // With JSON or CSV the summary goes to stderr, so that stdout stays parsable.
  (global.json || arguments.csv ? std::cerr : std::cout) << SummaryLine(report.summary());
  return report.summary().failed() > 0 ? 1 : 0;
}

absl::StatusOr<int> Bench(const GlobalOptions& global, BenchArguments arguments) {
  if (global.json && arguments.csv) return InvalidArgument("choose one of --json and --csv");
  v1::BenchRequest request;
  *request.mutable_settings() = SettingsOf(arguments);
  *request.mutable_options() = OptionsOf(arguments.model);
  for (const std::string& target : arguments.targets) {
    ABSL_RETURN_IF_ERROR(AddTarget(target, request, arguments.model.target));
  }
  if (arguments.model.target.empty()) {
    if (!arguments.shapes.empty() || !arguments.model.inputs.empty()) {
      return InvalidArgument("--shape and --input go with a model; a problem names its shapes");
    }
    return RunAndPrint(Connect(global), request, global, arguments);
  }
  int exit_status = 0;
  const auto use = [&](const client::Client& client, const std::string& model,
                       const std::vector<v1::Tensor>& given) -> absl::StatusOr<std::string> {
    ABSL_ASSIGN_OR_RETURN(const std::vector<v1::Tensor> feeds,
                          CompleteFeeds(client, model, given, arguments.shapes));
    request.set_model(model);
    request.mutable_feeds()->Add(feeds.begin(), feeds.end());
    ABSL_ASSIGN_OR_RETURN(exit_status, RunAndPrint(client, request, global, arguments));
    return "";
  };
  ABSL_RETURN_IF_ERROR(WithModel(global, arguments.model, use).status());
  return exit_status;
}

}  // namespace

Command BenchCommand() {
  const auto arguments = std::make_shared<BenchArguments>();
  std::vector<Option> options = {
      {"targets", &arguments->targets,
       "Problems in quotes, files of problems (- for standard input), or a model", true},
      {"-m,--mode",
       &arguments->mode,
       "Check each tactic against the reference, time it, or both",
       false,
       {"correctness", "performance", "both"}},
      {"-t,--tactic", &arguments->tactics, "Only tactics whose id holds this"},
      {"--repeats", &arguments->repeats, "Time each case exactly this often"},
      {"--case-seconds", &arguments->case_seconds, "Or for at least this long (0.2)"},
      {"--min-repeats", &arguments->min_repeats, "And at least this often (5)"},
      {"--budget", &arguments->budget_seconds, "Skip the cases left after so many seconds (600)"},
      {"--csv", &arguments->csv, "Print CSV"},
      {"-v,--verbose", &arguments->verbose, "Show the command that reproduces each case"},
      ShapeOption(arguments->shapes),
  };
  for (const Option& option : FeedOptions(arguments->model)) {
    if (option.names.starts_with('-')) options.push_back(option);
  }
  return {"bench", "Check or time every tactic of a problem, of files of them, or of a model",
          options, [arguments](const GlobalOptions& global) { return Bench(global, *arguments); }};
}

}  // namespace opserve::cli
