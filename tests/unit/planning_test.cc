#include <random>

#include "core/autotune/selector.h"
#include "core/compiler/layout_choice.h"
#include "core/compiler/memory_planner.h"
#include "core/ops/reorder.h"
#include "tests/unit/support.h"

namespace opserve {
namespace {

class ArenaTest : public ::testing::TestWithParam<int> {};

TEST_P(ArenaTest, LifetimesThatMeetNeverShareBytes) {
  std::mt19937 random(GetParam());
  std::vector<Lifetime> lifetimes;
  for (int i = 0; i < 200; ++i) {
    const size_t first = random() % 100;
    lifetimes.push_back({random() % 5000, first, first + random() % 12});
  }
  const ArenaLayout layout = PlanArena(lifetimes);
  for (size_t a = 0; a < lifetimes.size(); ++a) {
    const size_t end = layout.offsets[a] + lifetimes[a].bytes;
    ASSERT_LE(end, layout.bytes);
    ASSERT_EQ(layout.offsets[a] % kAlignment, 0);
    for (size_t b = 0; b < a; ++b) {
      if (lifetimes[a].last < lifetimes[b].first || lifetimes[b].last < lifetimes[a].first)
        continue;
      ASSERT_TRUE(end <= layout.offsets[b] ||
                  layout.offsets[b] + lifetimes[b].bytes <= layout.offsets[a]);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, ArenaTest, ::testing::Range(0, 5));

TEST(PlanArenaTest, AChainNeedsRoomForTwo) {
  std::vector<Lifetime> chain(50);
  for (size_t step = 0; step < chain.size(); ++step) chain[step] = {1024, step, step + 1};
  EXPECT_EQ(PlanArena(chain).bytes, 2048);
}

// Each node takes 10 s in the plain layout, and the given time in a blocked one. Each reorder
// takes 2 s.
std::vector<size_t> ChooseOnChain(const Floats& blocked_seconds) {
  const TensorType type{DType::kFloat32, {1, 8, 4, 4}};
  BoundGraph graph;
  graph.values.assign(blocked_seconds.size() + 1, {&type});
  for (const double seconds : blocked_seconds) {
    const auto op = std::make_shared<BoundOp>(KernelQuery(ReorderProblem(type, Layout::kPlain)));
    op->layouts = {{{Layout::kPlain}, {Layout::kPlain}, 10},
                   {{Layout::kBlocked8}, {Layout::kBlocked8}, seconds}};
    graph.ops.push_back(op);
    const auto input = static_cast<ValueId>(graph.nodes.size());
    graph.outputs = graph.Keep(std::vector{input + 1});
    graph.nodes.push_back({op.get(), 0, graph.Keep(std::vector{input}), graph.outputs});
  }
  return ChooseLayouts(graph, graph.nodes, [](const Reorder&) { return 2.0; }).options;
}

TEST(LayoutChoiceTest, ChangesLayoutOnlyWhereTheReordersPay) {
  EXPECT_THAT(ChooseOnChain({7}), ElementsAre(0));
  EXPECT_THAT(ChooseOnChain({11, 10}), ElementsAre(0, 0));
  EXPECT_THAT(ChooseOnChain({7, 7}), ElementsAre(1, 1));
  EXPECT_THAT(ChooseOnChain({5, 12, 5}), ElementsAre(1, 1, 1));
  EXPECT_THAT(ChooseOnChain({5, 20, 5}), ElementsAre(1, 0, 1));
}

Measurement Timed(const Floats& samples) {
  Measurement measurement;
  Summarize(samples, measurement);
  return measurement;
}

TEST(SelectorTest, FastestWinsDespiteOneSlowSample) {
  EXPECT_EQ(PickTactic(std::vector{Timed({2, 2, 2}), Timed({1, 90, 1}), Timed({3, 3, 3})}), 1);
}

TEST(SelectorTest, DefaultStaysUnlessTheGainExceedsTheNoise) {
  EXPECT_EQ(PickTactic(std::vector{Timed({1, 1, 1}), Timed({0.99, 0.99, 0.99})}), 0);
  EXPECT_EQ(PickTactic(std::vector{Timed({0.7, 1, 1.3}), Timed({0.6, 0.9, 1.2})}), 0);
  EXPECT_EQ(PickTactic(std::vector{Timed({1, 1, 1}), Timed({0.9, 0.9, 0.9})}), 1);
}

TEST(SelectorTest, FailedTacticNeverWins) {
  const Measurement failed{.failure = "wrong"};
  EXPECT_EQ(PickTactic(std::vector{failed, Timed({5}), failed}), 1);
  EXPECT_EQ(PickTactic(std::vector{failed}), std::nullopt);
}

}  // namespace
}  // namespace opserve
