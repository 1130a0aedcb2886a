#include "core/kernel/parallel.h"

#include <array>
#include <atomic>
#include <latch>
#include <stdexcept>
#include <thread>

#include "absl/synchronization/notification.h"
#include "core/base/topology.h"
#include "core/kernel/thread_pool.h"
#include "tests/unit/support.h"

namespace opserve {
namespace {

constexpr int kThreads = 4;

class ParallelTest : public ::testing::Test {
 protected:
  void SetUp() override {
    StartThreadPool(kThreads);
    SetMaxThreads(kThreads);
  }
  void TearDown() override { SetTeam({}); }
};

TEST_F(ParallelTest, VisitsEachIndexOnceAndNoTwoThreadsShareAnIndex) {
  for (const int threads : {1, 2, 3, 9}) {
    SetTeam({threads});
    for (const int64_t count : {0, 1, 2, 5, 64, 1001, 100000}) {
      std::vector<int> visits(count);
      std::array<std::atomic<int>, kThreads> users{};
      ParallelPieces(count, /*parallel=*/true, [&](int64_t begin, int64_t end) {
        ASSERT_LT(ThreadIndex(), std::min(threads, kThreads));
        EXPECT_EQ(++users[ThreadIndex()], 1);
        ParallelFor(end - begin, [&](int64_t i) { ++visits[begin + i]; });
        --users[ThreadIndex()];
      });
      EXPECT_EQ(std::ranges::count(visits, 1), count);
    }
  }
}

TEST_F(ParallelTest, AThreadThatStallsHoldsUpOnlyItsOwnPiece) {
  constexpr int64_t kCount = 1000;
  std::atomic<int64_t> done = 0;
  ParallelPieces(kCount, /*parallel=*/true, [&](int64_t begin, int64_t end) {
    done += end - begin;
    // The caller's first piece lasts until the helpers have taken the rest of its share too.
    while (begin == 0 && done < kCount) std::this_thread::yield();
  });
  EXPECT_EQ(done, kCount);
}

TEST_F(ParallelTest, ALoopEndsWhileEveryHelperIsBusyElsewhere) {
  std::latch all_busy(kThreads);
  absl::Notification loop_ended;
  const std::jthread other([&] {
    SetMaxThreads(kThreads);
    ParallelFor(kThreads, [&](int64_t /*index*/) {
      all_busy.count_down();
      loop_ended.WaitForNotification();
    });
  });
  all_busy.wait();
  std::atomic<int> visits = 0;
  ParallelFor(100, [&](int64_t /*index*/) { ++visits; });
  loop_ended.Notify();
  EXPECT_EQ(visits, 100);
}

TEST_F(ParallelTest, AnExceptionReachesTheCaller) {
  const auto body = [](int64_t index) {
    if (index == 900) throw std::runtime_error("thrown");
  };
  EXPECT_THROW(ParallelFor(1000, body), std::runtime_error);
  EXPECT_EQ(TeamShares(), kThreads);
}

TEST(TopologyTest, CountsTheCoresAndNodesOfTheAllowedCpus) {
  const TemporaryFolder root;
  for (int cpu = 0; cpu < 16; ++cpu) {
    const std::string folder = absl::StrCat("sys/devices/system/cpu/cpu", cpu);
    root.Write(folder + "/topology/thread_siblings_list",
               absl::StrCat(cpu % 8, ",", cpu % 8 + 8, "\n"));
    root.Write(absl::StrCat(folder, "/node", cpu % 8 / 4, "/cpulist"), "");
  }
  const CpuTopology both = ReadCpuTopology({0, 1, 4, 5, 8, 9, 12, 13}, root.path());
  EXPECT_EQ(both.cores, 4);
  EXPECT_THAT(both.nodes, ElementsAre(0, 1));
  EXPECT_EQ(ThreadsForOneRequest(8, both), 4);
  EXPECT_EQ(ThreadsForOneRequest(3, both), 3);

  const CpuTopology small = ReadCpuTopology({0, 8}, root.path());
  EXPECT_THAT(small.nodes, ElementsAre(0));
  EXPECT_EQ(ThreadsForOneRequest(2, small), 2);
  EXPECT_EQ(ReadCpuTopology({20, 21}, root.path()).cores, 2);
}

}  // namespace
}  // namespace opserve
