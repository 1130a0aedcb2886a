// The tuner's verification against kernels that are right only on ordinary numbers.

#include "core/autotune/verification.h"

#include <cmath>
#include <numeric>

#include "core/autotune/comparison.h"
#include "tests/unit/tactics_support.h"

namespace opserve {
namespace {

using Fault = std::function<void(std::span<const float> in, std::span<float> out)>;

// Runs the reference kernel, and then lets a fault change its output.
class FaultyProvider : public KernelProvider {
 public:
  FaultyProvider(Candidate reference, Fault fault)
      : reference_(std::move(reference)), fault_(std::move(fault)) {}

  std::string version() const override { return "1"; }
  std::vector<Tactic> ListTactics(const Problem& /*problem*/, Layout /*layout*/) const override {
    return {reference_.tactic};
  }

  absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem, const Tactic& tactic,
                                                  const PrepareContext& context) const override {
    const std::shared_ptr<Kernel> right =
        reference_.provider->Prepare(problem, tactic, context).value();
    const size_t inputs = problem.input().elements();
    const size_t outputs = problem.output().elements();
    return MakeKernel(
        [=, this](const KernelArgs& args) {
          absl::Status status = right->Run(args);
          fault_({args.input<float>(), inputs}, {args.output<float>(), outputs});
          return status;
        },
        right->scratch_bytes());
  }

 private:
  Candidate reference_;
  Fault fault_;
};

class VerificationTest : public TacticsTest {
 protected:
  // Verifies a faulty convolution with an activation. Returns the failure, or "" if it passes.
  std::string FailureOf(const std::string& activation, const Fault& fault, MathMode math = {}) {
    Case drawn(0, platform_);
    const std::string x = drawn.Input({1, 4, 20, 20});
    drawn.Add("conv2d", {{"Input", {x}}, {"Filter", {drawn.Input({8, 4, 3, 3}, true)}}}, {},
              {{"Output", {"x"}}});
    drawn.Add(activation, {{"X", {"x"}}});
    Problem problem = std::move(drawn).Problems(
        {platform_, site(), site(), Backend::kUndefined, false, nullptr, cancellation_})[0];
    problem.math = math;
    const Candidate reference = platform_.kernels().Reference(problem).value();
    const FaultyProvider provider(reference, fault);
    const std::array candidates = {Candidate{&provider, Backend::kCpu, reference.tactic}};
    return Profile(problem, candidates, {platform_, site(), site(), cancellation_})
        ->front()
        .failure;
  }
};

Fault OnEach(float (*change)(float)) {
  return [change](std::span<const float> /*in*/, std::span<float> out) {
    std::ranges::transform(out, out.begin(), change);
  };
}

// Adds a part of the input's largest finite magnitude to every output.
Fault Leak(float part) {
  return [part](std::span<const float> in, std::span<float> out) {
    if (!std::ranges::all_of(in, [](float x) { return std::isfinite(x); })) return;
    const float largest = std::max(std::ranges::max(in), -std::ranges::min(in));
    for (float& y : out) y += part * largest;
  };
}

TEST_F(VerificationTest, PassesARightKernel) {
  EXPECT_EQ(FailureOf("relu", OnEach([](float y) { return y; })), "");
}

TEST_F(VerificationTest, FindsADroppedNan) {
  EXPECT_THAT(FailureOf("relu", OnEach([](float y) { return std::fmax(y, 0.0F); })),
              HasSubstr("is 0 instead of nan"));
}

TEST_F(VerificationTest, FindsASpreadNan) {
  const auto spread = [](std::span<const float> in, std::span<float> out) {
    out[0] += 0 * std::accumulate(in.begin(), in.end(), 0.0F);
  };
  EXPECT_THAT(FailureOf("relu", spread), HasSubstr("with NaN and infinities: element 0 is"));
}

TEST_F(VerificationTest, FindsAClampedInfinity) {
  EXPECT_THAT(FailureOf("relu", OnEach([](float y) { return std::isinf(y) ? 3e38F : y; })),
              HasSubstr("instead of inf"));
}

TEST_F(VerificationTest, FindsALostTail) {
  const auto lose = [](float y) { return std::isfinite(y) && y > 1e20F ? NAN : y; };
  EXPECT_THAT(FailureOf("gelu", OnEach(lose)), HasSubstr("is nan instead of"));
}

TEST_F(VerificationTest, FindsTheRoundingErrorOfAnOutlier) {
  EXPECT_THAT(FailureOf("relu", Leak(1e-7F)), HasSubstr("beside an outlier"));
}

TEST_F(VerificationTest, AllowsTf32ItsRounding) {
  const Fault coarse = OnEach([](float y) { return y * 1.001F; });
  EXPECT_THAT(FailureOf("relu", coarse), HasSubstr("wrong result: element"));
  EXPECT_EQ(FailureOf("relu", coarse, {.tf32 = true}), "");
}

TEST_F(VerificationTest, NamesAMismatchByItsPlainIndexInAnyLayout) {
  const TensorType type{DType::kFloat32, {2, 16, 9, 11}};
  const Tensor expected = Tensor::Allocate(type, platform_.allocator(), "").value();
  for (const Layout layout : kCommonLayouts) {
    const Tensor actual =
        Tensor::Allocate(type.WithLayout(layout), platform_.allocator(), "").value();
    FillWithTestData(expected, 1);
    ConvertLayout(type.shape, sizeof(float), Layout::kPlain, expected.data(), layout,
                  actual.data());
    EXPECT_EQ(FindMismatch(actual, expected, {1e-5, 1}), "");
    expected.as<float>()[2965] = 7;
    EXPECT_THAT(FindMismatch(actual, expected, {1e-5, 1}), HasSubstr("element 2965 is"));
  }
}

}  // namespace
}  // namespace opserve
