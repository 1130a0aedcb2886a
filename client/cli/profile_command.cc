#include "client/cli/profile_command.h"

#include <algorithm>
#include <memory>

#include "client/cli/commands.h"
#include "client/cli/files.h"
#include "client/cli/generated_feeds.h"
#include "client/cli/profile_output.h"
#include "client/cli/progress_line.h"

namespace opserve::cli {
namespace {

constexpr int kMaxRepeats = 10000;

struct ProfileArguments {
  ModelArguments model;
  std::vector<std::string> shapes;
  int repeats = 10;
  std::string trace = "opserve-trace.json";
  bool csv = false;
};

bool SameSteps(const v1::RunReport& a, const v1::RunReport& b) {
  return std::ranges::equal(a.steps(), b.steps(), [](const auto& first, const auto& second) {
    return first.problem() == second.problem() && first.tactic() == second.tactic();
  });
}

// Tunes first, so that the profile shows a warm server and each step has a runner-up.
absl::StatusOr<ProfiledRuns> Measure(const client::Client& client, const std::string& model,
                                     const std::vector<v1::Tensor>& feeds,
                                     const ProfileArguments& arguments) {
  v1::RunOptions options = OptionsOf(arguments.model);
  {
    ProgressLine progress("tuning");
    ABSL_RETURN_IF_ERROR(client.Tune(model, feeds, options, progress.Callback()).status());
  }
  ProgressLine progress("profiling");
  options.set_profile(true);
  ProfiledRuns runs;
  for (int run = 0; run < arguments.repeats; ++run) {
    ABSL_ASSIGN_OR_RETURN(const v1::RunResponse response, client.Run(model, feeds, options));
    // A ban may change the plan meanwhile, and a model may draw random numbers.
    if (!runs.empty() && !SameSteps(runs.back(), response.report())) runs.clear();
    runs.push_back(response.report());
    progress.Callback()(run + 1, arguments.repeats);
  }
  return runs;
}

absl::StatusOr<std::string> Profile(const GlobalOptions& global,
                                    const ProfileArguments& arguments) {
  if (global.json && arguments.csv) return InvalidArgument("choose one of --json and --csv");
  if (arguments.repeats < 1 || arguments.repeats > kMaxRepeats) {
    return OutOfRange("--repeats is ", arguments.repeats, ", outside [1, ", kMaxRepeats, "]");
  }
  const auto use = [&](const client::Client& client, const std::string& model,
                       const std::vector<v1::Tensor>& given) -> absl::StatusOr<std::string> {
    ABSL_ASSIGN_OR_RETURN(const std::vector<v1::Tensor> feeds,
                          CompleteFeeds(client, model, given, arguments.shapes));
    ABSL_ASSIGN_OR_RETURN(const ProfiledRuns runs, Measure(client, model, feeds, arguments));
    ABSL_RETURN_IF_ERROR(WriteFile(arguments.trace, ProfileTrace(runs, arguments.model.target)));
    if (arguments.csv) return ProfileCsv(runs);
    return global.json ? ProfileJson(runs, arguments.trace) : ProfileTable(runs, arguments.trace);
  };
  return WithModel(global, arguments.model, use);
}

}  // namespace

Command ProfileCommand() {
  const auto arguments = std::make_shared<ProfileArguments>();
  std::vector<Option> options = FeedOptions(arguments->model);
  options.push_back(ShapeOption(arguments->shapes));
  options.push_back({"--repeats", &arguments->repeats, "How many runs to time"});
  options.push_back({"--trace", &arguments->trace, "Where to write the trace for Perfetto"});
  options.push_back({"--csv", &arguments->csv, "Print CSV"});
  return {"profile", "Show each step of a model with its tactic and its share of the time", options,
          PrintResult(
              [arguments](const GlobalOptions& global) { return Profile(global, *arguments); })};
}

}  // namespace opserve::cli
