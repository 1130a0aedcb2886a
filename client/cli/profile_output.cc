#include "client/cli/profile_output.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/bench_output.h"
#include "client/cli/table.h"
#include "client/cli/terminal.h"

namespace opserve::cli {
namespace {

using Json = nlohmann::ordered_json;

// Each step with its median time over the runs.
struct MedianRun {
  std::vector<v1::StepTiming> steps;
  double seconds = 0;  // Their sum.

  double ShareOf(double part) const { return seconds > 0 ? part / seconds : 0; }
};

MedianRun MedianOf(const ProfiledRuns& runs) {
  MedianRun median{{runs.back().steps().begin(), runs.back().steps().end()}};
  for (int i = 0; i < std::ssize(median.steps); ++i) {
    std::vector<double> seconds;
    for (const v1::RunReport& run : runs) seconds.push_back(run.steps(i).seconds());
    std::ranges::sort(seconds);
    median.steps[i].set_seconds(seconds[seconds.size() / 2]);
    median.seconds += median.steps[i].seconds();
  }
  return median;
}

// Such as "conv2d". A transfer has a type in place of a problem.
std::string KindOf(const v1::StepTiming& step) {
  return step.tactic().empty() ? step.op() : step.problem().substr(0, step.problem().find(' '));
}

std::string Percent(double share) { return absl::StrFormat("%5.1f%%", 100 * share); }

Rows RowsByKind(const MedianRun& median) {
  struct Sum {
    int steps = 0;
    double seconds = 0;
  };
  std::map<std::string, Sum> by_kind;
  for (const v1::StepTiming& step : median.steps) {
    Sum& sum = by_kind[KindOf(step)];
    sum = {sum.steps + 1, sum.seconds + step.seconds()};
  }
  std::vector<std::pair<std::string, Sum>> sums(by_kind.begin(), by_kind.end());
  std::ranges::stable_sort(sums, {}, [](const auto& entry) { return -entry.second.seconds; });
  Rows rows = {{"KIND", "STEPS", "TIME", "SHARE"}};
  for (const auto& [kind, sum] : sums) {
    rows.push_back({kind, absl::StrCat(sum.steps), Milliseconds(sum.seconds),
                    Percent(median.ShareOf(sum.seconds))});
  }
  return rows;
}

// A person at a terminal wants to see where the time goes, and a file can hold the rest.
Rows SlowestRows(MedianRun median) {
  constexpr size_t kShown = 15;
  std::ranges::stable_sort(median.steps, std::greater(), &v1::StepTiming::seconds);
  Rows rows = {{"TIME", "SHARE", "STEP", "TACTIC"}};
  for (const v1::StepTiming& step : median.steps) {
    if (rows.size() > kShown) {
      rows.push_back(
          {"", "", absl::StrCat("and ", median.steps.size() - kShown, " more"), "--csv lists all"});
      break;
    }
    rows.push_back({Milliseconds(step.seconds()), Percent(median.ShareOf(step.seconds())),
                    step.op(), step.tactic().empty() ? "-" : step.tactic()});
  }
  return rows;
}

Json FieldsOf(const v1::StepTiming& step) {
  return {{"op", step.op()},
          {"problem", step.problem()},
          {"tactic", step.tactic()},
          {"runner_up", step.runner_up()},
          {"runner_up_ratio", step.runner_up_ratio()}};
}

// A path need not be UTF-8.
std::string Dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

std::string ProfileTable(const ProfiledRuns& runs, const std::string& trace) {
  const MedianRun median = MedianOf(runs);
  Rows rows = {{"TIME", "SHARE", "STEP", "TACTIC", "RUNNER-UP", "PROBLEM"}};
  for (const v1::StepTiming& step : median.steps) {
    rows.push_back({Milliseconds(step.seconds()), Percent(median.ShareOf(step.seconds())),
                    step.op(), step.tactic().empty() ? "-" : step.tactic(),
                    step.runner_up().empty()
                        ? "-"
                        : absl::StrFormat("%.2fx %s", step.runner_up_ratio(), step.runner_up()),
                    step.problem()});
  }
  if (TerminalWidth()) rows = SlowestRows(median);
  return Table(rows) + "\n" + Table(RowsByKind(median)) + "\n" +
         Wrapped(absl::StrCat(median.steps.size(), " steps take ", Milliseconds(median.seconds),
                              " on ", runs.back().device(), ", as medians of ", runs.size(),
                              " runs; the trace is in ", trace, "\n"));
}

std::string ProfileJson(const ProfiledRuns& runs, const std::string& trace) {
  const MedianRun median = MedianOf(runs);
  Json steps = Json::array();
  for (const v1::StepTiming& step : median.steps) {
    Json& fields = steps.emplace_back(FieldsOf(step));
    fields["seconds"] = step.seconds();
    fields["share"] = median.ShareOf(step.seconds());
  }
  return Dump({{"device", runs.back().device()},
               {"runs", runs.size()},
               {"seconds", median.seconds},
               {"trace", trace},
               {"steps", steps}},
              2);
}

std::string ProfileCsv(const ProfiledRuns& runs) {
  const MedianRun median = MedianOf(runs);
  std::string text = "op,problem,tactic,runner_up,runner_up_ratio,seconds,share\n";
  for (const v1::StepTiming& step : median.steps) {
    text += CsvLine({step.op(), step.problem(), step.tactic(), step.runner_up(),
                     step.runner_up().empty() ? "" : absl::StrCat(step.runner_up_ratio()),
                     absl::StrCat(step.seconds()), absl::StrCat(median.ShareOf(step.seconds()))});
  }
  return text;
}

std::string ProfileTrace(const ProfiledRuns& runs, const std::string& model) {
  Json events = Json::array();
  double microseconds = 0;
  const auto add = [&](const char* phase, const std::string& name) -> Json& {
    return events.emplace_back(
        Json{{"ph", phase}, {"name", name}, {"ts", microseconds}, {"pid", 1}, {"tid", 1}});
  };
  add("M", "process_name")["args"]["name"] = model;
  add("M", "thread_name")["args"]["name"] = runs.back().device();
  // Begin and end events, since rounding can make slices with a duration overlap.
  for (const v1::RunReport& run : runs) {
    add("B", "run");
    for (const v1::StepTiming& step : run.steps()) {
      add("B", KindOf(step))["args"] = FieldsOf(step);
      microseconds += step.seconds() * 1e6;
      add("E", KindOf(step));
    }
    add("E", "run");
  }
  return Dump({{"displayTimeUnit", "ns"}, {"traceEvents", events}}, -1);
}

}  // namespace opserve::cli
