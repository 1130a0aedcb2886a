#include "core/runtime/fair_queue.h"

#include <array>

#include "gtest/gtest.h"

namespace opserve {
namespace {

TEST(FairQueueTest, FlowsShareTimeWhateverTheirItemsAndTheirNumber) {
  constexpr std::array kSeconds = {0.1, 0.001, 0.02};
  constexpr std::array kWaiting = {100, 1, 5};
  FairQueue<int> queue;
  for (int flow = 0; flow < 3; ++flow) {
    for (int i = 0; i < kWaiting[flow]; ++i) queue.Push(flow, flow);
  }
  std::array<double, 3> used{};
  while (used[0] + used[1] + used[2] < 30) {
    const int flow = queue.Pop();
    used[flow] += kSeconds[flow];
    queue.Push(flow, flow);
    queue.Charge(flow, kSeconds[flow]);
  }
  for (const double seconds : used) EXPECT_NEAR(seconds, 10, 0.2);
}

TEST(FairQueueTest, AFlowKeepsItsOrderAndMayWithdraw) {
  FairQueue<int> queue;
  for (const int item : {1, 2, 3}) queue.Push(7, item);
  EXPECT_TRUE(queue.Erase(7, 2));
  EXPECT_EQ(queue.Pop(), 1);
  EXPECT_FALSE(queue.Erase(7, 1));
  EXPECT_EQ(queue.Pop(), 3);
  EXPECT_TRUE(queue.empty());
}

TEST(FairQueueTest, AStreamOfNewFlowsStarvesNoOldOne) {
  FairQueue<int> queue;
  queue.Push(0, 0);
  queue.Push(1, 1);
  int turns = 0;
  for (int next = 2; next < 1000;) {
    const int flow = queue.Pop();
    turns += flow == 0 ? 1 : 0;
    const int successor = flow == 0 ? 0 : next++;
    queue.Push(successor, successor);
    queue.Charge(flow, 1);
  }
  EXPECT_GT(turns, 200);
}

TEST(FairQueueTest, AFlowEarnsNothingWhileItIsAway) {
  FairQueue<int> queue;
  for (int i = 0; i < 100; ++i) {
    queue.Push(0, 0);
    queue.Charge(queue.Pop(), 1);
  }
  for (int i = 0; i < 10; ++i) {
    queue.Push(0, 0);
    queue.Push(1, 1);
  }
  int newcomers = 0;
  for (int i = 0; i < 10; ++i) {
    const int flow = queue.Pop();
    queue.Charge(flow, 1);
    newcomers += flow;
  }
  EXPECT_EQ(newcomers, 5);
}

}  // namespace
}  // namespace opserve
