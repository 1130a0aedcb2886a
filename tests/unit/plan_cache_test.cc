#include "core/runtime/plan_cache.h"

#include <future>
#include <latch>
#include <stdexcept>

#include "absl/cleanup/cleanup.h"
#include "absl/synchronization/notification.h"
#include "core/base/limits.h"
#include "tests/unit/support.h"

namespace opserve {
namespace {

constexpr size_t kPlanBytes = 1000;

// A compiled graph of a model. The graph itself takes no memory.
PlanRecipe NewGraph(std::shared_ptr<ModelStats> model = std::make_shared<ModelStats>()) {
  auto graph = std::make_shared<CompiledGraph>(TypedGraph(), std::make_unique<SymbolTable>(),
                                               Dims(), std::make_shared<WeightPool>());
  graph->bytes = 0;
  return {.stats = std::move(model), .graph = std::move(graph)};
}

const PlanRecipe& UsualGraph() {
  static const PlanRecipe kRecipe = NewGraph();
  return kRecipe;
}

PlanPtr TunedPlan(const std::string& key, size_t bytes = kPlanBytes,
                  const PlanRecipe& recipe = UsualGraph()) {
  auto plan = std::make_shared<CachedPlan>();
  plan->recipe = recipe;
  plan->recipe.key.text = key;
  plan->plan.bytes = bytes;
  return plan;
}

PlanPtr ProvisionalPlan(const std::string& key) {
  const auto plan = std::const_pointer_cast<CachedPlan>(TunedPlan(key));
  plan->incomplete = true;
  return plan;
}

// The parts of a query that most tests leave as they are.
struct QueryOptions {
  bool measures = false;
  std::function<bool(const CachedPlan&)> is_usable = [](const CachedPlan&) { return true; };
  std::function<absl::Status()> keep_waiting = [] { return absl::OkStatus(); };
};

QueryOptions RejectingTheCachedPlan() {
  return {.is_usable = [](const CachedPlan&) { return false; }};
}

class PlanCacheTest : public ::testing::Test {
 protected:
  using Result = absl::StatusOr<PlanPtr>;

  Result Get(const std::string& key, const std::function<Result()>& build,
             const QueryOptions& options = {}) {
    const auto rebuild = [&](const PlanPtr& /*outdated*/) { return build(); };
    return cache_.FindOrBuild(
        {key, key, options.measures, options.is_usable, rebuild, options.keep_waiting});
  }

  // Asks for the key of `plan`, with a build that gives `plan`.
  PlanPtr Offer(const PlanPtr& plan, const QueryOptions& options = {}) {
    return Get(plan->recipe.key.text, [&] { return plan; }, options).value();
  }

  // The cached plan, or null. A plan that is found becomes the most recently used.
  PlanPtr Find(const std::string& key) {
    return Get(key, [] { return absl::NotFoundError(""); }).value_or(nullptr);
  }

  // Starts a build on another thread, and returns once it is running. It ends in FinishSlowBuild.
  void StartSlowBuild(const std::string& key, const Result& result, bool measures = false) {
    slow_build_ = std::async(std::launch::async, [=, this] {
      const auto build = [&] {
        started_.Notify();
        may_finish_.WaitForNotification();
        return result;
      };
      return Get(key, build, {.measures = measures});
    });
    started_.WaitForNotification();
  }

  Result FinishSlowBuild() {
    may_finish_.Notify();
    return slow_build_.get();
  }

  PlanCache cache_{3 * kPlanBytes, /*model_plans=*/1};

 private:
  absl::Notification started_;
  absl::Notification may_finish_;
  std::future<Result> slow_build_;
};

TEST_F(PlanCacheTest, BuildsOnceAndThenHits) {
  const PlanPtr plan = TunedPlan("a");
  EXPECT_EQ(Offer(plan), plan);
  EXPECT_EQ(Offer(TunedPlan("a")), plan);
  const PlanStats stats = cache_.stats();
  EXPECT_EQ(stats.misses, 1);
  EXPECT_EQ(stats.hits, 1);
  EXPECT_EQ(stats.entries, 1);
  EXPECT_EQ(stats.bytes, kPlanBytes);
}

TEST_F(PlanCacheTest, EvictsTheLeastRecentlyUsedToStayWithinItsBytes) {
  for (const char* key : {"a", "b", "c", "a", "d"}) Offer(TunedPlan(key));
  EXPECT_EQ(Find("b"), nullptr);
  for (const char* key : {"a", "c", "d"}) EXPECT_NE(Find(key), nullptr) << key;
  EXPECT_EQ(cache_.stats().evictions, 1);
}

TEST_F(PlanCacheTest, KeepsAnOversizedPlanAlone) {
  Offer(TunedPlan("small"));
  const PlanPtr huge = Offer(TunedPlan("huge", 10 * kPlanBytes));
  EXPECT_EQ(Find("huge"), huge);
  EXPECT_EQ(cache_.stats().entries, 1);
}

TEST_F(PlanCacheTest, ObeysTheLimitOnTheNumberOfPlans) {
  const absl::Cleanup restore = [before = GetLimits()] { SetLimits(before); };
  SetLimits({.plans = 2});
  for (const char* key : {"a", "b", "c"}) Offer(TunedPlan(key, 1));
  EXPECT_EQ(cache_.stats().entries, 2);
  EXPECT_EQ(Find("a"), nullptr);
}

TEST_F(PlanCacheTest, AnEvictedPlanLivesOnlyWhileARunHoldsIt) {
  PlanPtr running = Offer(TunedPlan("a"));
  const std::weak_ptr<const CachedPlan> watched = running;
  EXPECT_TRUE(cache_.EvictOldest());
  EXPECT_FALSE(cache_.EvictOldest());
  EXPECT_FALSE(watched.expired());
  running.reset();
  EXPECT_TRUE(watched.expired());
}

TEST_F(PlanCacheTest, ErasesOnlyThePlansWithThePrefix) {
  for (const char* key : {"model1 a", "model2 a", "model1 b"}) Offer(TunedPlan(key));
  cache_.EraseByPrefix("model1");
  EXPECT_NE(Find("model2 a"), nullptr);
  EXPECT_EQ(cache_.stats().entries, 1);
  EXPECT_EQ(cache_.stats().evictions, 0);
}

TEST_F(PlanCacheTest, RebuildsAnOutdatedPlan) {
  Offer(TunedPlan("a"));
  const PlanPtr fresh = TunedPlan("a");
  EXPECT_EQ(Offer(fresh, RejectingTheCachedPlan()), fresh);
  EXPECT_EQ(Find("a"), fresh);
  EXPECT_EQ(cache_.stats().entries, 1);
}

TEST_F(PlanCacheTest, AnOutdatedPlanKeepsItsWeightsUntilItsSuccessorIsBuilt) {
  const std::weak_ptr<const CachedPlan> outdated = Offer(TunedPlan("a"));
  const auto build = [&] {
    cache_.EvictOldest();
    EXPECT_FALSE(outdated.expired());
    return TunedPlan("a");
  };
  EXPECT_THAT(Get("a", build, RejectingTheCachedPlan()), IsOk());
  EXPECT_TRUE(outdated.expired());
}

TEST_F(PlanCacheTest, TuningReplacesOnlyAProvisionalPlan) {
  const PlanPtr tuned = TunedPlan("a");
  EXPECT_FALSE(cache_.ReplaceProvisional(tuned));
  EXPECT_EQ(Find("a"), nullptr);
  Offer(ProvisionalPlan("a"));
  EXPECT_TRUE(cache_.ReplaceProvisional(tuned));
  EXPECT_FALSE(cache_.ReplaceProvisional(TunedPlan("a")));
  EXPECT_EQ(Find("a"), tuned);
  EXPECT_EQ(cache_.stats().swaps, 1);
}

TEST_F(PlanCacheTest, OneModelsManyShapesEvictNoPlanOfAnother) {
  const PlanRecipe quiet = NewGraph();
  Offer(TunedPlan("quiet", kPlanBytes, quiet));
  for (const char* key : {"a", "b", "c", "d", "e"}) Offer(TunedPlan(key));
  EXPECT_NE(Find("quiet"), nullptr);
  EXPECT_FALSE(quiet.stats->evicted);
}

TEST_F(PlanCacheTest, KeepsTheLastPlanOfEachCompiledGraph) {
  Offer(TunedPlan("prompt", kPlanBytes, NewGraph(UsualGraph().stats)));
  for (const char* key : {"a", "b", "c", "d", "e"}) Offer(TunedPlan(key));
  for (const char* key : {"prompt", "d", "e"}) EXPECT_NE(Find(key), nullptr) << key;
}

TEST_F(PlanCacheTest, MarksAModelThatLosesAPlanForLackOfMemory) {
  const PlanRecipe model = NewGraph();
  Offer(TunedPlan("a", kPlanBytes, model));
  EXPECT_TRUE(cache_.EvictOldest());
  EXPECT_TRUE(model.stats->evicted);
}

TEST_F(PlanCacheTest, DropsThePlansOfModelsThatHaveGone) {
  for (int i = 0; i < 100; ++i) Offer(TunedPlan(absl::StrCat(i), kPlanBytes, NewGraph()));
  EXPECT_LT(cache_.stats().entries, 25);
}

TEST_F(PlanCacheTest, ConcurrentCallersShareOneBuild) {
  constexpr int kCallers = 4;
  const PlanPtr plan = TunedPlan("a");
  StartSlowBuild("a", plan);
  std::latch all_waiting(kCallers);
  std::vector<std::future<PlanPtr>> callers(kCallers);
  for (std::future<PlanPtr>& caller : callers) {
    caller = std::async(std::launch::async, [&] {
      bool first = true;
      const auto keep_waiting = [&] {
        if (std::exchange(first, false)) all_waiting.count_down();
        return absl::OkStatus();
      };
      return Offer(TunedPlan("a"), {.keep_waiting = keep_waiting});
    });
  }
  all_waiting.wait();
  EXPECT_THAT(FinishSlowBuild(), IsOkAndHolds(plan));
  for (std::future<PlanPtr>& caller : callers) EXPECT_EQ(caller.get(), plan);
  EXPECT_EQ(cache_.stats().misses, 1);
  EXPECT_EQ(cache_.stats().hits, kCallers);
}

TEST_F(PlanCacheTest, ABuildDoesNotBlockOtherKeys) {
  StartSlowBuild("a", TunedPlan("a"));
  const PlanPtr other = TunedPlan("b");
  EXPECT_EQ(Offer(other), other);
  EXPECT_THAT(FinishSlowBuild(), IsOk());
}

TEST_F(PlanCacheTest, AWaitingCallerCanGiveUp) {
  const PlanPtr plan = TunedPlan("a");
  StartSlowBuild("a", plan);
  const QueryOptions cancelled{.keep_waiting = [] { return absl::CancelledError(); }};
  EXPECT_THAT(Get("a", [] { return TunedPlan("a"); }, cancelled), StatusIs(StatusCode::kCancelled));
  EXPECT_THAT(FinishSlowBuild(), IsOk());
  EXPECT_EQ(Find("a"), plan);
}

TEST_F(PlanCacheTest, AWaitingCallerBuildsAfterTheFirstBuildFails) {
  StartSlowBuild("a", absl::InternalError("broken"));
  const auto fail_the_first_build = [&] {
    EXPECT_THAT(FinishSlowBuild(), StatusIs(StatusCode::kInternal));
    return absl::OkStatus();
  };
  const PlanPtr plan = TunedPlan("a");
  EXPECT_EQ(Offer(plan, {.keep_waiting = fail_the_first_build}), plan);
  EXPECT_EQ(cache_.stats().misses, 1);
}

TEST_F(PlanCacheTest, ABuildThatThrowsReleasesItsKey) {
  const auto build = []() -> Result { throw std::runtime_error("from a library"); };
  EXPECT_THROW(Get("a", build).IgnoreError(), std::runtime_error);
  const QueryOptions impatient{.keep_waiting = [] { return absl::CancelledError(); }};
  EXPECT_THAT(Get("a", [] { return TunedPlan("a"); }, impatient), IsOk());
}

TEST_F(PlanCacheTest, AWorkerDoesNotWaitForABuildThatMeasures) {
  const PlanPtr tuned = TunedPlan("a");
  StartSlowBuild("a", tuned, /*measures=*/true);
  const PlanPtr provisional = ProvisionalPlan("a");
  EXPECT_EQ(Offer(provisional), provisional);
  EXPECT_THAT(FinishSlowBuild(), IsOk());
  EXPECT_EQ(Find("a"), tuned);
}

TEST_F(PlanCacheTest, ALateProvisionalPlanDoesNotReplaceATunedOne) {
  const PlanPtr provisional = ProvisionalPlan("a");
  StartSlowBuild("a", provisional);
  const PlanPtr tuned = Offer(TunedPlan("a"), {.measures = true});
  EXPECT_THAT(FinishSlowBuild(), IsOkAndHolds(provisional));
  EXPECT_EQ(Find("a"), tuned);
}

}  // namespace
}  // namespace opserve
