#include <iostream>
#include <memory>
#include <set>

#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/generated_feeds.h"
#include "client/cli/json_output.h"
#include "client/cli/table.h"
#include "client/cli/tuning_commands.h"
#include "client/cli/tuning_output.h"
#include "client/cpp/tuning_client.h"

namespace opserve::cli {
namespace {

using client::TuningClient;
using Text = absl::StatusOr<std::string>;

struct RuleArguments {
  v1::TacticRule rule;
  std::vector<std::string> tactics;
  std::vector<std::string> devices;
  std::vector<std::string> families;
  std::vector<std::string> dtypes;
  std::vector<std::string> layouts;
  std::vector<std::string> problems;
};

Text AddRule(const GlobalOptions& global, const RuleArguments& arguments) {
  v1::TacticRule rule = arguments.rule;
  const auto fill = [](auto* field, const std::vector<std::string>& items) {
    field->Assign(items.begin(), items.end());
  };
  fill(rule.mutable_tactics(), arguments.tactics);
  fill(rule.mutable_devices(), arguments.devices);
  fill(rule.mutable_families(), arguments.families);
  fill(rule.mutable_dtypes(), arguments.dtypes);
  fill(rule.mutable_layouts(), arguments.layouts);
  fill(rule.mutable_problems(), arguments.problems);
  ABSL_ASSIGN_OR_RETURN(rule, TuningClient(Connect(global)).AddRule(rule));
  if (!rule.warning().empty()) std::cerr << "opserve: warning: " << rule.warning() << "\n";
  return global.json ? ToJson(rule) : ToText(rule);
}

Command AddCommand(const std::string& action, const std::string& help) {
  const auto arguments = std::make_shared<RuleArguments>();
  v1::TacticRule& rule = arguments->rule;
  rule.set_action(action);
  return {action,
          help,
          {{"tactic", &arguments->tactics, "Tactic ids, in which * stands for any text"},
           {"--reason", rule.mutable_reason(), "Why; errors and lists show it", true},
           {"--source", rule.mutable_source(), "Where the fault is documented"},
           {"--library", rule.mutable_library(), "What a tactic id has before its slash"},
           {"--from-version", rule.mutable_from_version(), "The library's first version to match"},
           {"--before-version", rule.mutable_before_version(), "Its first version not to match"},
           {"--device", &arguments->devices, "A kind, a name or a pattern of fingerprints"},
           {"--family", &arguments->families, "Such as conv_forward, or an op that is not tuned"},
           {"--dtype", &arguments->dtypes, "Of the first input"},
           {"--layout", &arguments->layouts, "Of the first input or output, such as nChw16c"},
           {"--problem", &arguments->problems, "A problem's text, or a pattern"}},
          PrintResult(
              [arguments](const GlobalOptions& global) { return AddRule(global, *arguments); })};
}

Text ListRules(const GlobalOptions& global) {
  ABSL_ASSIGN_OR_RETURN(const auto rules, TuningClient(Connect(global)).ListRules());
  return global.json ? ToJson(rules) : ToText(rules);
}

Command RemoveCommand() {
  const auto id = std::make_shared<std::string>();
  return {"remove",
          "Remove a rule that was added with ban or pin",
          {{"id", id.get(), "As the list of rules shows it", true}},
          PrintResult([id](const GlobalOptions& global) -> Text {
            ABSL_ASSIGN_OR_RETURN(const auto rule, TuningClient(Connect(global)).RemoveRule(*id));
            return global.json ? ToJson(rule) : "removed " + ToText(rule);
          })};
}

Command CheckCommand() {
  const auto request = std::make_shared<v1::CheckRulesRequest>();
  return {
      "check",
      "Say what the rules mean for a version of a library",
      {{"library", request->mutable_library(), "Such as onednn", true},
       {"version", request->mutable_version(), "Such as 3.14", true},
       {"--device", request->mutable_device(), "auto, cpu, gpu, gpu:1 and so on"},
       {"--tactic", request->mutable_tactic(), "Say whether this tactic is banned"},
       {"--dtype", request->mutable_dtype(), "Say whether its shuffles and reorders are allowed"},
       {"--layout", request->mutable_layout(), "Goes with --dtype"}},
      PrintResult([request](const GlobalOptions& global) -> Text {
        ABSL_ASSIGN_OR_RETURN(const auto response,
                              TuningClient(Connect(global)).CheckRules(*request));
        return global.json ? ToJson(response) : ToText(*request, response);
      })};
}

// Runs the model once on generated inputs, to learn its problems.
Text ExplainModel(const GlobalOptions& global, const ModelArguments& arguments,
                  const std::string& model) {
  const client::Client client = Connect(global);
  ABSL_ASSIGN_OR_RETURN(const std::vector<v1::Tensor> feeds,
                        CompleteFeeds(client, model, {}, arguments.shapes));
  v1::RunOptions options = OptionsOf(arguments);
  options.set_profile(true);
  ABSL_ASSIGN_OR_RETURN(const v1::RunResponse run, client.Run(model, feeds, options));
  const auto& tuned = run.report().tactics();
  std::set<std::string> seen;
  std::vector<std::string> texts;
  for (const v1::StepTiming& step : run.report().steps()) {
    if (std::ranges::count(tuned, step.tactic()) == 0 || !seen.insert(step.problem()).second)
      continue;
    ABSL_ASSIGN_OR_RETURN(
        const auto explanation,
        TuningClient(client).Explain(step.problem(), run.report().device(), arguments.backend));
    texts.push_back(global.json ? ToJson(explanation)
                                : Table({{"step", step.op()},
                                         {"problem", step.problem()},
                                         {"runs", step.tactic()},
                                         {"winner", explanation.winner()},
                                         {"why", explanation.why()}}));
  }
  if (global.json) return absl::StrCat("[", absl::StrJoin(texts, ","), "]\n");
  return texts.empty() ? "the model has no op that is tuned\n" : absl::StrJoin(texts, "\n");
}

Text Explain(const GlobalOptions& global, const ModelArguments& arguments) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<v1::ModelInfo> model,
                        FindLoaded(Connect(global), arguments.target));
  if (model)
    return ExplainModel(global, arguments, model->name().empty() ? model->handle() : model->name());
  ABSL_ASSIGN_OR_RETURN(
      const auto explanation,
      TuningClient(Connect(global)).Explain(arguments.target, arguments.device, arguments.backend));
  return global.json ? ToJson(explanation) : ToText(explanation);
}

Command ExplainCommand() {
  const auto arguments = std::make_shared<ModelArguments>();
  return {"explain",
          "Show a problem's candidates, their times, and why the winner won",
          {{"problem", &arguments->target,
            "Its text, its id in 'opserve cache list', or a loaded model for all of its own", true},
           {"--device", &arguments->device, "auto, cpu, gpu, gpu:1 and so on"},
           {"--backend", &arguments->backend, "Use this backend where it has a kernel"},
           ShapeOption(arguments->shapes)},
          PrintResult(
              [arguments](const GlobalOptions& global) { return Explain(global, *arguments); })};
}

}  // namespace

std::vector<Command> RuleCommands() {
  return {AddCommand("ban", "Keep tactics from running"),
          AddCommand("pin", "Run these tactics wherever they can, however fast others are"),
          {"rules",
           "List the bans and pins",
           {},
           PrintResult(ListRules),
           {{"list", "The same", {}, PrintResult(ListRules)}, RemoveCommand(), CheckCommand()}},
          ExplainCommand()};
}

}  // namespace opserve::cli
