#include "core/runtime/run_queue.h"

#include <array>
#include <list>

#include "gtest/gtest.h"

namespace opserve {
namespace {

using Entry = RunQueue::Entry;

// One worker, with invented times.
class RunQueueTest : public ::testing::Test {
 protected:
  Entry& Push(Entry entry) {
    entry.arrival = entries_.size();
    queue_.Push(entries_.emplace_back(entry));
    return entries_.back();
  }

  Entry& StartNext() {
    Entry& next = *queue_.Next([](const Entry&) { return true; });
    queue_.Start(next);
    queue_.Erase(next);
    return next;
  }

  void Finish(const Entry& entry, double seconds) {
    queue_.Charge(entry, seconds);
    queue_.Stop(entry);
  }

  RunQueue queue_;
  std::list<Entry> entries_;
};

TEST_F(RunQueueTest, ModelsShareTimeWhateverTheirJobsAndTheirNumber) {
  constexpr std::array kSeconds = {0.1, 0.001, 0.02};
  constexpr std::array kWaiting = {100, 1, 5};
  for (uint64_t model = 0; model < 3; ++model) {
    for (int i = 0; i < kWaiting[model]; ++i) Push({model});
  }
  std::array<double, 3> used{};
  while (used[0] + used[1] + used[2] < 30) {
    const Entry& job = StartNext();
    used[job.model] += kSeconds[job.model];
    Push(job);
    Finish(job, kSeconds[job.model]);
  }
  for (const double seconds : used) EXPECT_NEAR(seconds, 10, 0.2);
}

TEST_F(RunQueueTest, AModelsShortAndLongJobsDivideItsOwnShare) {
  Push({.model = 0, .size_class = 0});
  Push({.model = 0, .size_class = 2});
  Push({.model = 1, .size_class = 1});
  std::array<int, 3> slices{};
  for (int i = 0; i < 4000; ++i) {
    const Entry& job = StartNext();
    ++slices[job.size_class];
    Push(job);
    Finish(job, 0.01);
  }
  EXPECT_NEAR(slices[0], 1000, 10);
  EXPECT_NEAR(slices[2], 1000, 10);
  EXPECT_NEAR(slices[1], 2000, 10);
}

TEST_F(RunQueueTest, AFlowKeepsItsOrderAndMayWithdraw) {
  const Entry& first = Push({7});
  Entry& second = Push({7});
  const Entry& third = Push({7});
  queue_.Erase(second);
  EXPECT_EQ(&StartNext(), &first);
  EXPECT_EQ(&StartNext(), &third);
  EXPECT_EQ(queue_.waiting(), 0);
}

TEST_F(RunQueueTest, AStreamOfNewModelsStarvesNoOldOne) {
  Push({0});
  Push({1});
  int turns = 0;
  for (uint64_t next = 2; next < 1000;) {
    const Entry& job = StartNext();
    turns += job.model == 0 ? 1 : 0;
    Push({job.model == 0 ? 0 : next++});
    Finish(job, 1);
  }
  EXPECT_GT(turns, 200);
}

TEST_F(RunQueueTest, AModelEarnsNothingWhileItIsAway) {
  for (int i = 0; i < 100; ++i) {
    Push({0});
    Finish(StartNext(), 1);
  }
  for (int i = 0; i < 10; ++i) {
    Push({0});
    Push({1});
  }
  uint64_t newcomers = 0;
  for (int i = 0; i < 10; ++i) {
    const Entry& job = StartNext();
    Finish(job, 1);
    newcomers += job.model;
  }
  EXPECT_EQ(newcomers, 5);
}

TEST_F(RunQueueTest, ALongJobMakesWayOnceItIsASliceAhead) {
  Push({.model = 0, .size_class = 2});
  const Entry& running = StartNext();
  queue_.Charge(running, 5);
  const Entry& same_flow = Push({.model = 0, .size_class = 2});
  const Entry& shorter = Push({.model = 0, .size_class = 0});
  EXPECT_FALSE(queue_.Outranks(shorter, running, 0.01));
  queue_.Charge(running, 0.02);
  EXPECT_TRUE(queue_.Outranks(shorter, running, 0.01));
  EXPECT_FALSE(queue_.Outranks(same_flow, running, 0.01));
}

TEST_F(RunQueueTest, PriorityCountsWithinAModelAndNotBetweenModels) {
  Push({.model = 0, .priority = 5});
  const Entry& running = StartNext();
  Push({.model = 0, .priority = 5});
  const Entry& first = Push({.model = 0, .size_class = 3, .priority = 1});
  const Entry& of_another = Push({.model = 1, .priority = 1});
  EXPECT_TRUE(queue_.Outranks(first, running, 0.01));
  EXPECT_FALSE(queue_.Outranks(of_another, running, 0.01));
  EXPECT_EQ(&StartNext(), &first);
}

}  // namespace
}  // namespace opserve
