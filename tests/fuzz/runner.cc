#include "tests/fuzz/runner.h"

#include <chrono>
#include <utility>

#include "core/autotune/tactic_runner.h"
#include "core/autotune/test_data.h"
#include "core/backends/cpu/cpu_device.h"
#include "core/base/hash.h"
#include "core/base/limits.h"
#include "core/formats/problem_text/problem_text.h"
#include "core/ops/ops.h"
#include "core/runtime/engine.h"
#include "core/tensor/memory_checks.h"
#include "tests/fuzz/invariants.h"

namespace opserve::fuzz {
namespace {

constexpr size_t kMemoryBytes = 4 << 20;
constexpr std::chrono::seconds kDeadline(2);

Engine& UntunedEngine() {
  static Engine* const engine =
      Engine::Start(SmallPlatform(), {.tuning = TuningMode::kOff, .max_loop_iterations = 16})
          .value()
          .release();
  return *engine;
}

std::optional<RunResult> Run(const Model& model, const NamedTensors& feeds,
                             const RunOptions& options) {
  RunControl control{Cancellation(Cancellation::Clock::now() + kDeadline)};
  absl::StatusOr<RunResult> result = UntunedEngine().Run(model, feeds, options, control);
  UntunedEngine().Forget(model.handle());
  if (!Accepted(result.status())) return std::nullopt;
  for (const auto& [name, tensor] : result->outputs) {
    Require(tensor && Validate(tensor.type()).ok(), "an output is a valid tensor", name);
    // The sanitizer sees the copy leave a buffer that is too small.
    Checksum(std::string(tensor.bytes()));
  }
  return *std::move(result);
}

}  // namespace

const Platform& SmallPlatform() {
  static const Platform* const platform = [] {
    SetLimits({.ops = 2048, .op_work = 1 << 24});
    // The sanitizer cannot see from one value of an arena into the next.
    EnableMemoryChecks();
    auto* const made = new Platform(kMemoryBytes);
    Require(RegisterOps(made->ops()).ok() && RegisterCpu(*made, 1).ok(), "the platform starts");
    return made;
  }();
  return *platform;
}

std::optional<Tensor> MakeFeed(const TensorType& type) {
  if (!Validate(type).ok() || type.elements() > kMostFedElements) return std::nullopt;
  const absl::StatusOr<Tensor> tensor =
      Tensor::Allocate(type.WithLayout(Layout::kPlain), SmallPlatform().allocator(), "a feed");
  if (!tensor.ok()) return std::nullopt;
  FillWithTestData(*tensor, type.elements());
  return *tensor;
}

void RunGraph(Graph graph, const NamedTensors& feeds) {
  const Model model("fuzzed", std::move(graph));
  const std::optional<RunResult> fast = Run(model, feeds, {.profile = true});
  // Without kernels to try, a second run would only repeat the first.
  if (!fast || fast->steps.empty()) return;
  Run(model, feeds, {.reference = true});
  int budget = 2;
  for (const StepTiming& step : fast->steps) {
    if (std::ranges::count(fast->tactics, step.tactic) == 0 || budget-- <= 0) continue;
    const auto problems =
        ParseProblems(step.problem, SmallPlatform().ops(), SmallPlatform().allocator());
    if (problems.ok() && !problems->empty()) RunTactics(problems->back(), Checksum(step.problem));
  }
}

void RunTactics(const Problem& problem, size_t seed) {
  const Platform& platform = SmallPlatform();
  static Stream* const stream = platform.host().CreateStream().value().release();
  const auto empty = [](const TensorType& type) { return type.elements() == 0; };
  if (std::ranges::all_of(problem.outputs, empty)) return;
  const auto inputs = MakeTestInputs(problem, platform.allocator());
  if (!inputs.ok()) return;
  std::vector<Candidate> candidates =
      platform.kernels().List(inputs->problem, platform.host().info().backends);
  if (const auto reference = platform.kernels().Reference(inputs->problem); reference.ok()) {
    candidates.push_back(*reference);
  }
  TacticRunner runner(inputs->problem, inputs->inputs, {platform.host(), *stream},
                      platform.allocator());
  for (int i = 0; i < 2 && !candidates.empty(); ++i) {
    const auto candidate = candidates.begin() + seed % candidates.size();
    // A tactic may fail, which the tuner records.
    if (const auto trial = runner.Prepare(*candidate); trial.ok()) {
      runner.Compute(*trial).IgnoreError();
    }
    candidates.erase(candidate);
  }
}

}  // namespace opserve::fuzz
