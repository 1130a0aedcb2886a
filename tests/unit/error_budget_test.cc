// The choice of approximate ops, and the limits on tuning. Every error and timing here is invented.

#include <cmath>
#include <numeric>
#include <random>

#include "core/autotune/error_search.h"
#include "core/autotune/tuning_budget.h"
#include "core/compiler/plan_timing.h"
#include "tests/unit/support.h"

namespace opserve {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

double Combined(const Floats& errors, std::span<const size_t> ops) {
  double squares = 0;
  for (const size_t op : ops) squares += errors[op] * errors[op];
  return std::sqrt(squares);
}

std::vector<size_t> Choose(const Floats& gains, const Floats& errors, double allowance,
                           int* runs = nullptr) {
  return ChooseApproximateOps(gains, allowance,
                              [&](std::span<const size_t> ops) {
                                if (runs != nullptr) ++*runs;
                                return Combined(errors, ops);
                              })
      .value();
}

TEST(ErrorSearchTest, TakesEveryOpThatGainsInOneRunIfAllFit) {
  int runs = 0;
  EXPECT_THAT(Choose({1, -1, 0, 2}, {0.1, 0.1, 0.1, 0.1}, 1, &runs), ElementsAre(0, 3));
  EXPECT_EQ(runs, 1);
}

TEST(ErrorSearchTest, FindsTheOneSensitiveOpInFewRuns) {
  for (const double bad : {5.0, double{INFINITY}}) {
    Floats errors(100, 0.01);
    errors[37] = bad;
    int runs = 0;
    const std::vector<size_t> chosen = Choose(Floats(100, 1), errors, 1, &runs);
    EXPECT_EQ(chosen.size(), 99);
    EXPECT_EQ(std::ranges::count(chosen, 37), 0);
    EXPECT_LE(runs, 16);
  }
}

TEST(ErrorSearchTest, PrefersTheOpThatGainsMostForItsError) {
  EXPECT_THAT(Choose({1, 10}, {0.8, 0.8}, 1), ElementsAre(1));
  EXPECT_THAT(Choose({1, 10}, {2, 2}, 1), IsEmpty());
}

TEST(ErrorSearchTest, StaysWithinTheAllowanceEvenIfErrorsAddUpInFull) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a test must repeat.
  for (int round = 0; round < 200; ++round) {
    Floats gains(1 + random() % 60);
    Floats errors(gains.size());
    for (double& gain : gains) gain = std::uniform_real_distribution(-0.2, 1.0)(random);
    for (double& error : errors) error = std::lognormal_distribution(-3.0, 1.5)(random);
    const auto sum = [&](std::span<const size_t> ops) {
      return std::accumulate(ops.begin(), ops.end(), 0.0,
                             [&](double x, size_t op) { return x + errors[op]; });
    };
    EXPECT_LE(sum(ChooseApproximateOps(gains, 1, sum).value()), 1);
  }
}

TEST(RelativeErrorTest, LeavesOutWhatIsNotFiniteInBoth) {
  HostAllocator allocator(1 << 20);
  const auto tensor = [&](const std::vector<float>& values) {
    Tensor made = Tensor::Allocate({DType::kFloat32, {std::ssize(values)}}, allocator, "").value();
    std::ranges::copy(values, made.as<float>());
    return made;
  };
  const Tensor exact = tensor({3, 4, -INFINITY, NAN});
  EXPECT_DOUBLE_EQ(RelativeError(tensor({3, 5, -INFINITY, NAN}), exact), 0.2);
  EXPECT_EQ(RelativeError(tensor({3, NAN, -INFINITY, NAN}), exact), INFINITY);
  EXPECT_EQ(RelativeError(tensor({3, 4, 0, NAN}), exact), INFINITY);
  EXPECT_EQ(RelativeError(tensor({3, 4}), exact), INFINITY);
  EXPECT_EQ(RelativeError(tensor({1}), tensor({0})), INFINITY);
  EXPECT_EQ(RelativeError(tensor({-0.0F}), tensor({0})), 0);
}

TEST(TuningBudgetTest, HoldsOverAMinuteHoweverLongItWasIdleBefore) {
  TuningBudget::Clock::time_point now;
  TuningBudget budget(0.2, now);
  now += std::chrono::hours(1);
  double spent = 0;
  double step = 0;
  for (int tick = 0; tick < 6000; ++tick, now += std::chrono::milliseconds(10)) {
    step = budget.Spend(step, now) ? 0.02 : 0;
    spent += step;
  }
  EXPECT_NEAR(spent, 13.5, 0.3);
}

TEST(TuningBudgetTest, ServedTimeAddsToItUpToALimit) {
  const TuningBudget::Clock::time_point now;
  TuningBudget budget(0.2, now);
  budget.Earn(1000);
  EXPECT_TRUE(budget.Spend(19, now));
  EXPECT_FALSE(budget.Spend(2, now));
}

TEST(LosesToTest, NeedsASteadyLossAndNotOnlyNoise) {
  const Floats baseline = {10, 20, 10, 30, 10, 10, 10};
  EXPECT_TRUE(LosesTo({11, 22, 11, 29, 11, 11, 11}, baseline));
  EXPECT_FALSE(LosesTo({10.1, 20.2, 10.1, 30.3, 10.1, 10.1, 10.1}, baseline));
  EXPECT_FALSE(LosesTo({15, 19, 15, 29, 15, 9, 15}, baseline));
  EXPECT_FALSE(LosesTo({20, 40}, {10, 20}));
}

}  // namespace
}  // namespace opserve
