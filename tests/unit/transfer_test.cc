#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <string>
#include <vector>

#include "server/memory/read_queue.h"
#include "server/memory/transfer_monitor.h"

namespace opserve {
namespace {

using Kind = Transfer::Kind;
using std::chrono::milliseconds;
using std::chrono::seconds;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr size_t kMiB = 1 << 20;

// Invented connections and an invented clock.
class TransferTest : public ::testing::Test {
 protected:
  Transfer Make(Kind kind, const std::string& peer, size_t bytes = 0) {
    return {kind, peer, bytes, [this, peer](const absl::Status&) { aborted.push_back(peer); }};
  }

  TransferMonitor::Id Begin(Kind kind, const std::string& peer, size_t bytes = 0) {
    return monitor.Begin(Make(kind, peer, bytes), now);
  }

  // Calls `step` and inspects, ten times a second.
  void Pass(milliseconds time, const std::function<void()>& step = [] {}, bool is_short = false) {
    for (const auto end = now + time; now < end;) {
      now += milliseconds(100);
      step();
      monitor.Inspect(is_short, now);
    }
  }

  std::map<std::string, ByteCounts> connections;
  std::vector<std::string> aborted;
  TransferMonitor::Clock::time_point now = TransferMonitor::Clock::now();
  TransferMonitor monitor{seconds(20),
                          [this](const std::string& peer) { return connections[peer]; }};
};

TEST_F(TransferTest, EndsWhatStallsAndSparesWhatCrawls) {
  Begin(Kind::kRequest, "crawls up");
  Begin(Kind::kResponse, "crawls down", 24 * kMiB);
  Begin(Kind::kUploadPart, "pings");
  Begin(Kind::kResponse, "only sends", 24 * kMiB);
  const auto step = [&] {
    connections["crawls up"].received += 200;
    connections["crawls down"].delivered += 200;
    connections["pings"].received += 17;
    connections["only sends"].received += kMiB;
  };
  Pass(seconds(19), step);
  EXPECT_THAT(aborted, IsEmpty());
  Pass(seconds(300), step);
  EXPECT_THAT(aborted, ElementsAre("pings", "only sends"));
}

TEST_F(TransferTest, OtherCallsOnItsConnectionAreNoProgress) {
  Begin(Kind::kUploadPart, "busy");
  Pass(seconds(21), [&] {
    const TransferMonitor::Id other = Begin(Kind::kRequest, "busy");
    connections["busy"].received += kMiB + 200;
    monitor.End(other, kMiB);
  });
  EXPECT_THAT(aborted, ElementsAre("busy"));
}

TEST_F(TransferTest, IdleStreamLastsButHalfARequestGoesWhenMemoryIsShort) {
  Begin(Kind::kNextRequest, "idle");
  Begin(Kind::kNextRequest, "half");
  connections["half"].received += 8 * kMiB;
  Pass(seconds(600));
  EXPECT_THAT(aborted, IsEmpty());
  EXPECT_TRUE(monitor.WillFreeMemory(now));
  Pass(seconds(1), [] {}, /*is_short=*/true);
  EXPECT_THAT(aborted, ElementsAre("half"));
}

TEST_F(TransferTest, ShortMemoryCutsThePatienceToAQuarter) {
  Begin(Kind::kResponse, "a", kMiB);
  Pass(milliseconds(4900), [] {}, /*is_short=*/true);
  EXPECT_THAT(aborted, IsEmpty());
  Pass(milliseconds(200), [] {}, /*is_short=*/true);
  EXPECT_THAT(aborted, ElementsAre("a"));
}

TEST_F(TransferTest, OldestArrivalIsSparedWhileThereAreOthers) {
  for (const char* peer : {"first", "second", "silent", "third"}) Begin(Kind::kRequest, peer);
  Pass(seconds(1), [&] {
    for (const char* peer : {"first", "second", "third"}) connections[peer].received += kMiB;
  });
  monitor.AbortArriving(absl::ResourceExhaustedError(""));
  EXPECT_THAT(aborted, ElementsAre("second", "third"));
  monitor.AbortArriving(absl::ResourceExhaustedError(""));
  EXPECT_THAT(aborted, ElementsAre("second", "third", "first"));
}

class ReadQueueTest : public TransferTest {
 protected:
  ReadQueue::Ticket Enter() {
    return queue.Enter(Make(Kind::kRequest, "client"), std::nullopt,
                       [this](TransferMonitor::Id id) { started.push_back(id); });
  }

  ReadQueue::Held Arrive(size_t index, size_t bytes) {
    ReadQueue::Held held = queue.Hold(bytes);
    monitor.End(started.at(index), bytes);
    queue.Advance();
    return held;
  }

  HostAllocator allocator{512 * kMiB};
  ReadQueue queue{allocator, monitor};
  std::vector<TransferMonitor::Id> started;
};

TEST_F(ReadQueueTest, BurstIsReadAFewAtATimeAndInOrder) {
  for (int i = 0; i < 100; ++i) Enter();
  std::vector<ReadQueue::Held> held;
  for (size_t released = 0; released < 100; held[released++] = {}) {
    while (held.size() < started.size()) held.push_back(Arrive(held.size(), 11 * kMiB));
    ASSERT_GT(held.size(), released);
    EXPECT_LE(allocator.used_bytes(), 77 * kMiB);
    EXPECT_EQ(queue.waiting(), 100 - held.size());
  }
  EXPECT_EQ(allocator.used_bytes(), 0);
}

TEST_F(ReadQueueTest, SmallRequestsPassOneThatIsPastTheBudget) {
  Enter();
  const ReadQueue::Held huge = Arrive(0, 200 * kMiB);
  EXPECT_TRUE(queue.AwaitRoom(huge, Cancellation()).ok());
  for (size_t i = 1; i < 50; ++i) {
    Enter();
    ASSERT_EQ(started.size(), i + 1);
    EXPECT_TRUE(queue.AwaitRoom(Arrive(i, 100), Cancellation()).ok());
  }
  Enter();
  Cancellation cancelled;
  cancelled.Cancel();
  EXPECT_TRUE(absl::IsCancelled(queue.AwaitRoom(Arrive(50, 200 * kMiB), cancelled)));
}

TEST_F(ReadQueueTest, SilentClientsDoNotHoldUpTheRest) {
  for (int i = 0; i < 8; ++i) Enter();
  const ReadQueue::Ticket leaves = Enter();
  EXPECT_EQ(started.size(), 4);
  EXPECT_TRUE(queue.Leave(leaves));
  now = TransferMonitor::Clock::now();
  Pass(seconds(1), [&] { queue.Advance(); });
  EXPECT_EQ(started.size(), 8);
}

}  // namespace
}  // namespace opserve
