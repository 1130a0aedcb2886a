#include "core/autotune/bench/device_check.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "core/autotune/bench/driver.h"
#include "core/autotune/engine_check.h"
#include "core/formats/problem_text/problem_text.h"

namespace opserve::bench {
namespace {

// The problems that a text stands for. Its op need not take every dtype.
std::vector<Problem> Expand(const std::string& text, const Platform& platform) {
  std::vector<Problem> all;
  for (const DType dtype : kAllDTypes) {
    const absl::StatusOr<std::vector<Problem>> problems = ParseProblems(
        absl::StrReplaceAll(text, {{"$T", Name(dtype)}}), platform.ops(), platform.allocator());
    if (problems.ok()) all.insert(all.end(), problems->begin(), problems->end());
    if (!absl::StrContains(text, "$T")) break;
  }
  return all;
}

class DeviceChecker {
 public:
  DeviceChecker(Platform& platform, ExecutionSite site, ExecutionSite host, Verdicts& verdicts)
      : platform_(platform), context_{platform, site, host, never_}, verdicts_(verdicts) {}

  absl::Status Check(const Problem& problem) {
    std::map<const KernelProvider*, std::vector<Candidate>> by_provider;
    for (Candidate& candidate : platform_.kernels().List(problem, device().info().backends)) {
      by_provider[candidate.provider].push_back(std::move(candidate));
    }
    for (const auto& [provider, candidates] : by_provider) {
      ABSL_RETURN_IF_ERROR(candidates.front().tactic.engine.empty()
                               ? CheckKernel(problem, candidates)
                               : CheckDefaultEngines(problem, candidates));
    }
    return absl::OkStatus();
  }

  int checks() const { return checks_; }

 private:
  const Device& device() const { return context_.site.device; }

  absl::Status CheckKernel(const Problem& problem, const std::vector<Candidate>& candidates) {
    const Candidate& first = candidates.front();
    if (!verdicts_.Passed(device(), problem, first).has_value()) {
      ++checks_;
      verdicts_.Add(device(), problem, first, RunAll(problem, candidates));
      ABSL_RETURN_IF_ERROR(device().Health());
    }
    if (verdicts_.Passed(device(), problem, first) != true) {
      platform_.kernels().Remove(problem, first.provider);
    }
    return absl::OkStatus();
  }

  // Returns the first failure.
  absl::Status RunAll(const Problem& problem, const std::vector<Candidate>& candidates) {
    Settings settings;
    for (const Candidate& candidate : candidates) settings.tactics.push_back(candidate.tactic.id);
    absl::Status result;
    const auto report = [&](const Case& done) {
      if (done.verdict == Verdict::kPassed) return;
      result.Update(done.verdict == Verdict::kFailed
                        ? Internal(done.reason)
                        : absl::UnavailableError("not checked: " + done.reason));
    };
    const auto run_here = [this](Environment::Work work) {
      return work(context_.site, context_.host);
    };
    const DeviceInfo& info = device().info();
    ABSL_RETURN_IF_ERROR(
        Driver(settings, {platform_, info, info.backends, never_, run_here, report}).Run(problem));
    return result;
  }

  // The default for some layouts is the first tactic that has them, and that passes.
  absl::Status CheckDefaultEngines(const Problem& problem,
                                   const std::vector<Candidate>& candidates) {
    std::vector<std::vector<Layout>> covered;
    for (const Candidate& candidate : candidates) {
      if (std::ranges::count(covered, candidate.tactic.outputs) > 0) continue;
      std::optional<bool> passed = verdicts_.Passed(device(), problem, candidate);
      if (!passed) {
        ++checks_;
        // After an error it has no verdict, so a plan that needs it checks it again.
        passed = CheckEngine(problem, candidate, context_, verdicts_).value_or(false);
        ABSL_RETURN_IF_ERROR(device().Health());
      }
      if (*passed) covered.push_back(candidate.tactic.outputs);
    }
    return absl::OkStatus();
  }

  Platform& platform_;
  const Cancellation never_;
  const ProfileContext context_;
  Verdicts& verdicts_;
  int checks_ = 0;
};

}  // namespace

absl::Status CheckDevice(Device& device, Platform& platform, Verdicts& verdicts) {
  const DeviceInfo& info = device.info();
  if (info.check_problems.empty()) return absl::OkStatus();
  const Stopwatch watch;
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Stream> host, platform.host().CreateStream());
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, device.CreateStream());
  DeviceChecker checker(platform, {device, *stream}, {platform.host(), *host}, verdicts);
  for (const std::string& text : info.check_problems) {
    for (const Problem& problem : Expand(text, platform)) {
      ABSL_RETURN_IF_ERROR(WithContext(checker.Check(problem), "checking " + info.name()));
    }
  }
  spdlog::info("device {}: made {} new checks in {:.1f} s; {} kernels have failed", info.name(),
               checker.checks(), watch.seconds(), verdicts.Failures(device).size());
  return absl::OkStatus();
}

}  // namespace opserve::bench
