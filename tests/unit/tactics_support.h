#ifndef OPSERVE_TESTS_UNIT_TACTICS_SUPPORT_H_
#define OPSERVE_TESTS_UNIT_TACTICS_SUPPORT_H_

#include <hwy/targets.h>

#include <functional>
#include <map>
#include <random>

#include "core/autotune/profiler.h"
#include "core/autotune/test_data.h"
#include "core/backends/cpu/cpu_device.h"
#include "core/compiler/compiler.h"
#include "core/graph/graph_builder.h"
#include "core/ops/ops.h"
#include "tests/unit/support.h"

namespace opserve {

// Draws a chain of ops from "x" to "x", with their other inputs.
class Case {
 public:
  Case(int seed, Platform& platform)
      : random_(seed), platform_(platform), builder_(platform.ops()) {}

  int64_t Between(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random_);
  }
  bool Coin() { return Between(0, 1) == 1; }
  template <typename T>
  T OneOf(const std::vector<T>& choices) {
    return choices[Between(0, std::ssize(choices) - 1)];
  }
  Ints Pair(int64_t low, int64_t high) { return {Between(low, high), Between(low, high)}; }
  int64_t Channels() { return OneOf<int64_t>({1, 3, 5, 8, 16, 24, 32, 48}); }
  Shape Image(int64_t channels) {
    return {Between(1, 2), channels, Between(7, 30), Between(7, 45)};
  }

  std::string Input(const Shape& shape, bool constant = false) {
    std::string name = tensors_.empty() ? "x" : absl::StrCat("v", tensors_.size());
    const Tensor tensor =
        Tensor::Allocate({DType::kFloat32, shape}, platform_.allocator(), "").value();
    FillWithTestData(tensor, tensors_.size());
    tensors_[name] = {constant ? SegmentInput::Kind::kConstant : SegmentInput::Kind::kFeed, tensor};
    return name;
  }

  void Add(const std::string& op, const OpSpec::Slots& inputs, const Attributes& attrs = {},
           const OpSpec::Slots& outputs = {{"Out", {"x"}}}) {
    EXPECT_THAT(builder_.AddOp({op, inputs, outputs, attrs}, 0), IsOk());
  }

  // Some pointwise ops, for the op before them to fuse. `shape` is that of "x" so far.
  void AddEpilogue(const Shape& shape) {
    for (int64_t steps = Between(0, 3); steps > 0; --steps) {
      if (Coin()) {
        Add(OneOf<std::string>({"abs", "gelu", "hard_sigmoid", "hard_swish", "leaky_relu", "relu",
                                "relu6", "sigmoid", "swish", "tanh"}),
            {{"X", {"x"}}});
        continue;
      }
      Shape operand = shape;
      const bool broadcasts = Coin();
      for (int64_t& dim : operand) dim = broadcasts && Between(0, 2) > 0 ? 1 : dim;
      Strings sides = {"x", Input(operand, Coin())};
      if (Coin()) std::swap(sides[0], sides[1]);
      Add("elementwise_" + OneOf<std::string>({"add", "add", "mul", "sub", "max", "min"}),
          {{"X", {sides[0]}}, {"Y", {sides[1]}}});
    }
  }

  std::vector<Problem> Problems(const CompileContext& context) && {
    const Model model("", std::move(builder_).Finish({}).value());
    if (model.segments().empty()) return {};
    std::vector<SegmentInput> inputs;
    for (const Segment::Input& input : model.segments()[0].inputs) {
      inputs.push_back(tensors_.at(model.graph().values[input.id].name));
    }
    const auto graph = Compile(model, model.segments()[0], inputs, context).value();
    std::vector<Problem> problems;
    for (const CompiledGraph::Op& op : graph->ops) problems.push_back(ExampleOf(op.problem));
    return problems;
  }

 private:
  std::mt19937 random_;
  Platform& platform_;
  GraphBuilder builder_;
  std::map<std::string, SegmentInput> tensors_;
};

class TacticsTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_THAT(RegisterOps(platform_.ops()), IsOk());
    ASSERT_THAT(RegisterCpu(platform_, threads_), IsOk());
    stream_ = platform_.host().CreateStream().value();
  }

  // Calls `check` in each instruction set of the CPU for which the kernels are built.
  static void ForEachTarget(const std::function<void()>& check, bool with_vnni = false) {
    int64_t targets = hwy::SupportedTargets() &
                      ((with_vnni ? HWY_AVX3_DL : 0) | HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON);
    for (; targets != 0; targets &= targets - 1) {
      const int64_t target = targets & -targets;
      SCOPED_TRACE(hwy::TargetName(target));
      // Only the integer products are built for VNNI.
      hwy::SetSupportedTargetsForTest(target == HWY_AVX3_DL ? target | HWY_AVX3 : target);
      check();
    }
    hwy::SetSupportedTargetsForTest(0);
  }

  ExecutionSite site() const { return {platform_.host(), *stream_}; }

  // Returns how many tactics it has checked.
  size_t Check(const Problem& problem) {
    const std::vector<Candidate> candidates =
        platform_.kernels().List(problem, platform_.host().info().backends);
    if (candidates.empty()) return 0;
    const std::vector<Measurement> measurements =
        Profile(problem, candidates, {platform_, site(), site(), cancellation_}).value();
    for (const Measurement& measurement : measurements) {
      EXPECT_EQ(measurement.failure, "") << measurement.tactic << " on " << ToString(problem);
      ++families_[measurement.tactic.substr(0, measurement.tactic.find('('))];
    }
    return measurements.size();
  }

  void CheckSeeds(const std::function<void(Case&)>& draw, int seeds = 40) {
    const CompileContext context{platform_, site(),  site(),       Backend::kUndefined,
                                 false,     nullptr, cancellation_};
    size_t checked = 0;
    for (int seed = 0; seed < seeds; ++seed) {
      Case drawn(seed, platform_);
      draw(drawn);
      for (const Problem& problem : std::move(drawn).Problems(context)) checked += Check(problem);
    }
    EXPECT_GE(checked, seeds);
  }

  int threads_ = 2;
  Platform platform_{size_t{1} << 30};
  std::unique_ptr<Stream> stream_;
  Cancellation cancellation_;
  std::map<std::string, int> families_;  // How many tactics of each were checked.
};

}  // namespace opserve

#endif  // OPSERVE_TESTS_UNIT_TACTICS_SUPPORT_H_
