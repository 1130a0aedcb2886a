#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "core/autotune/bench/driver.h"
#include "core/base/stopwatch.h"
#include "core/base/text.h"
#include "core/formats/problem_text/problem_text.h"
#include "core/runtime/engine.h"
#include "server/api/opserve/bench_messages.h"
#include "server/api/opserve/codec.h"
#include "server/api/opserve/services.h"
#include "server/models/model_interface.h"
#include "server/models/model_table.h"

namespace opserve {
namespace {

// Checks a list's problems and appends their texts. Each is parsed again when it runs, because the
// constants of all of them may not fit in memory at once.
absl::Status ReadList(const v1::ProblemList& list, const Platform& platform, RunControl& control,
                      Strings& texts) {
  const std::string name = list.name().empty() ? "" : Quote(list.name()) + ", ";
  const auto [text, is_binary] = DecodeText(list.text());
  if (is_binary) return InvalidArgument(name, "the problems are not UTF-8 text");
  int number = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    const std::string_view content = absl::StripAsciiWhitespace(line);
    if (content.empty() || content.starts_with('#')) continue;
    control.poll();
    ABSL_RETURN_IF_ERROR(control.cancellation.Check());
    const absl::Status status = ParseProblems(line, platform.ops(), platform.allocator()).status();
    if (!status.ok() && !absl::IsResourceExhausted(status)) {
      return {status.code(), absl::StrCat(name, "line ", number, ", ", status.message())};
    }
    texts.emplace_back(content);
  }
  return absl::OkStatus();
}

// Appends the distinct problems of a model's steps. Only a run reveals those that depend on data.
absl::Status ReadModel(const ServerParts& parts, const LoadedModel& loaded,
                       const TensorProtos& given, RunOptions options, RunControl& control,
                       Strings& texts) {
  ABSL_ASSIGN_OR_RETURN(const NamedTensors feeds,
                        DecodeTensors(given, "feed", parts.platform.allocator()));
  ABSL_RETURN_IF_ERROR(CheckFeeds(loaded, feeds));
  options.profile = true;
  options.untuned = true;
  ABSL_ASSIGN_OR_RETURN(const RunResult result,
                        parts.engine.Run(*loaded.model, feeds, options, control));
  absl::flat_hash_set<std::string_view> seen;
  for (const StepTiming& step : result.steps) {
    const bool is_transfer = step.tactic.empty();
    if (!is_transfer && seen.insert(step.problem).second) texts.push_back(step.problem);
  }
  return absl::OkStatus();
}

absl::Status RunText(const std::string& text, MathMode math, bench::Driver& driver,
                     const bench::Environment& environment) {
  absl::StatusOr<std::vector<Problem>> problems =
      ParseProblems(text, environment.platform.ops(), environment.platform.allocator());
  if (!problems.ok() || problems->empty()) {
    environment.report(
        {.problem = text,
         .verdict = bench::Verdict::kSkipped,
         .reason = std::string(problems.ok() ? "it is a view, a constant or an eager op, "
                                               "none of which has tactics"
                                             : problems.status().message())});
    return absl::OkStatus();
  }
  for (Problem& problem : *problems) {
    problem.math.tf32 |= math.tf32;
    problem.math.deterministic |= math.deterministic;
    ABSL_RETURN_IF_ERROR(driver.Run(problem));
  }
  return absl::OkStatus();
}

absl::Status HandleBench(const ServerParts& parts, const v1::BenchRequest& request,
                         RunControl& control,
                         absl::FunctionRef<void(const v1::BenchResponse&)> write) {
  const Stopwatch watch;
  ABSL_ASSIGN_OR_RETURN(const bench::Settings settings, DecodeSettings(request.settings()));
  LoadedModel loaded;
  if (!request.model().empty()) {
    ABSL_ASSIGN_OR_RETURN(loaded, parts.models.Find(request.model(), request.holder()));
  }
  ABSL_ASSIGN_OR_RETURN(const RunOptions options, Overlay(loaded.defaults, request.options()));
  ABSL_ASSIGN_OR_RETURN(const Engine::Target target, parts.engine.Resolve(options));
  const DeviceInfo& device = target.device->info();
  if (loaded.model == nullptr && options.precision > Precision::kTf32) {
    return InvalidArgument("a precision of 16 bits goes with a model; a problem names its dtypes");
  }

  v1::BenchResponse last;
  v1::BenchSummary& summary = *last.mutable_summary();
  const std::string flags = absl::StrCat(
      "--device ", device.name(), settings.time ? " --mode " + request.settings().mode() : "");
  const auto run_on_worker = [&](bench::Environment::Work work) {
    control.poll();
    return parts.engine.RunOnWorker(options, control, [work](const CompileContext& context) {
      return work(context.site, context.host);
    });
  };
  const auto report = [&](const bench::Case& result) {
    v1::BenchResponse response;
    *response.mutable_result() = Describe(result, flags);
    CountVerdict(summary, result.verdict);
    write(response);
  };
  const bench::Environment environment{
      parts.platform,
      device,
      target.backend == Backend::kUndefined ? device.backends : std::vector{target.backend},
      control.cancellation,
      run_on_worker,
      report};
  bench::Driver driver(settings, environment);

  Strings texts;
  for (const v1::ProblemList& list : request.problems()) {
    ABSL_RETURN_IF_ERROR(ReadList(list, parts.platform, control, texts));
  }
  const size_t listed = texts.size();
  if (loaded.model != nullptr) {
    ABSL_RETURN_IF_ERROR(ReadModel(parts, loaded, request.feeds(), options, control, texts));
  } else if (texts.empty()) {
    return InvalidArgument("the request has neither a problem nor a model");
  }
  // Planning has given a model's problems their math mode already.
  const MathMode math{options.precision == Precision::kTf32 && device.reduces_precision,
                      options.deterministic};
  for (size_t i = 0; i < texts.size(); ++i) {
    ABSL_RETURN_IF_ERROR(RunText(texts[i], i < listed ? math : MathMode(), driver, environment));
  }
  summary.set_device(device.name());
  summary.set_fingerprint(device.fingerprint);
  summary.set_seconds(watch.seconds());
  summary.set_out_of_time(driver.out_of_time());
  write(last);
  return absl::OkStatus();
}

}  // namespace

Service MakeBenchService(const ServerParts& parts) {
  Service service("opserve.v1.BenchService");
  service.AddServerStream<v1::BenchRequest>(
      {"Bench", Access::kUse, Method::Requests::kLarge},
      [&](const auto& request, const auto& write, Call& call) {
        return HandleBench(parts, request, call.control(), write);
      });
  return service;
}

}  // namespace opserve
